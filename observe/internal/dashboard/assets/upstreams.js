// The table of the servers that the client and the proxy call, added up over the processes.

import { count, duration, rate } from "./format.js";
import { byName } from "./tally.js";
import { flagged, name, numberColumn, table, textColumn } from "./widgets.js";

const columns = [
	textColumn("Address", (row) => name(row.key)),
	numberColumn("Calls", ({ rates }) => rate(rates?.calls)),
	numberColumn("Mean wait", ({ rates }) => duration(rates?.calls > 0 ? rates.waited / rates.calls : undefined)),
	numberColumn("Waiting", (row) => count(row.waiting)),
	numberColumn("For a connection", (row) => flagged("warn", row.connecting > 0, count(row.connecting))),
	numberColumn("Retries", ({ rates }) => rate(rates?.retries)),
	numberColumn("Failures", ({ rates }) => flagged("bad", rates?.failures > 0, rate(rates?.failures))),
];

export function upstreamTable(now, { service }) {
	const rows = byName(now.upstreams).map(([key, gauges]) => ({ key, ...gauges, rates: service?.upstreams.get(key) }));
	return table(columns, rows, "No upstream has been called.");
}
