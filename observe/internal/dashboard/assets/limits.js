// The tables of semaphores, pools and rate limiters, added up over the processes.

import { count, duration, rate } from "./format.js";
import { byName } from "./tally.js";
import { bar, flagged, name, numberColumn, rateColumn, table, textColumn } from "./widgets.js";

// Time in the queue counts those who were refused in the end, so they share in the mean.
function withRates(row, rates) {
	const served = rates?.admitted + rates?.refused;
	return { ...row, rates, wait: served > 0 ? rates.waited / served : undefined };
}

export function semaphoreRows(now, { service }) {
	return byName(now.semaphores).map(([name, gauges]) => withRates({ key: name, name, ...gauges }, service?.semaphores.get(name)));
}

// poolRows has a row for each name of call, or one for a pool that was never called.
export function poolRows(now, { service }) {
	return byName(now.pools).flatMap(([name, { size, calls }]) => (calls.size ? byName(calls) : [["", { inUse: 0, waiting: 0 }]]).map(
		([call, gauges]) => withRates({ key: `${name} ${call}`, name, call, limit: size, ...gauges }, service?.pools.get(name)?.get(call)),
	));
}

function use({ inUse, limit }) {
	const label = `${count(inUse)} of ${count(limit)}`;
	return [bar([{ colour: inUse >= limit ? "warn" : "colour-plain", label, share: Math.min(inUse / limit, 1) }]), label];
}

const loadColumns = [
	textColumn("In use", use),
	numberColumn("Waiting", (row) => flagged("warn", row.waiting > 0, count(row.waiting))),
	numberColumn("Mean wait", (row) => duration(row.wait)),
	rateColumn("Admitted", "admitted"),
	rateColumn("Refused", "refused", "bad"),
];

export function semaphoreTable(now, rates) {
	return table([textColumn("Name", (row) => name(row.name)), ...loadColumns], semaphoreRows(now, rates), "No semaphore is in use.");
}

export function poolTable(now, rates) {
	const first = textColumn("Pool and call", (row) => [name(row.name), row.call && name(row.call)]);
	return table([first, ...loadColumns], poolRows(now, rates), "No pool is in use.");
}

export function limiterTable(now, { service }) {
	const rows = byName(now.limiters).filter(([, { calls }]) => calls > 0).map(([key, { limit }]) => ({ key, limit, rates: service?.limiters.get(key) }));
	return table([
		textColumn("Name", (row) => name(row.key)),
		numberColumn("Limit", (row) => rate(row.limit)),
		rateColumn("Allowed", "allowed"),
		rateColumn("Refused", "refused", "warn"),
		rateColumn("Allowed without Redis", "fallbacks", "bad"),
	], rows);
}
