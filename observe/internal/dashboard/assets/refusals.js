// The table of what is being refused, by whom and why.

import { rate } from "./format.js";
import { byName, sum } from "./tally.js";
import { flagged, name, numberColumn, table, textColumn } from "./widgets.js";

const reasons = new Map(Object.entries({
	loop: "Its work queues for a loop",
	slices: "Its sliced jobs queue",
	pool: "Its calls queue for a pool",
	goroutines: "Its handlers queue for a processor",
	dependency: "What it awaits has fallen behind",
	memory: "Waiting requests hold too much memory",
	abandoned: "The client gave up",
	queue_full: "Its queue is full",
	timeout: "The wait timed out",
	overloaded: "The wait was cut short",
	too_many_keys: "It has too many keys",
	over_rate: "The rate is spent",
}));

// refusalRows has a row for each reason that has been given lately.
export function refusalRows({ service }) {
	const rows = (kind, all, refusalsOf) => byName(all ?? new Map()).flatMap(([name, rates]) => byName(refusalsOf(rates)).map(
		([reason, refused]) => ({ key: `${kind} ${reason} ${name}`, kind, name, why: reasons.get(reason) ?? reason, refused }),
	));
	return [
		rows("Route", service?.routes, (route) => route.shed),
		rows("Semaphore", service?.semaphores, (semaphore) => semaphore.reasons),
		rows("Rate", service?.limiters, (limiter) => new Map([["over_rate", limiter.refused]])),
		rows("Pool", service?.pools, (calls) => new Map([["queue_full", sum(calls.values(), (call) => call.refused)]])),
	].flat().filter((row) => row.refused > 0);
}

export function refusalTable(_, rates) {
	return table([
		textColumn("Kind", (row) => row.kind),
		textColumn("Name", (row) => name(row.name)),
		textColumn("Why", (row) => row.why),
		numberColumn("Refused", (row) => flagged("bad", true, rate(row.refused))),
	], refusalRows(rates));
}
