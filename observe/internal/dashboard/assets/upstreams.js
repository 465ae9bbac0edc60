// The table of the servers that the client and the proxy call, added up over the processes.

import { count, duration } from "./format.js";
import { byName } from "./tally.js";
import { flagged, name, numberColumn, rateColumn, reasonsColumn, table, textColumn } from "./widgets.js";

const columns = [
	textColumn("Address", (row) => name(row.key)),
	rateColumn("Calls", "calls"),
	numberColumn("Mean wait", ({ rates }) => duration(rates?.calls > 0 ? rates.waited / rates.calls : undefined)),
	numberColumn("Waiting", (row) => count(row.waiting)),
	numberColumn("For a connection", (row) => flagged("warn", row.connecting > 0, count(row.connecting))),
	rateColumn("Retries", "retries"),
	reasonsColumn("Failures", "failures", () => "bad"),
];

export function upstreamTable(now, { service }) {
	const rows = byName(now.upstreams).map(([key, gauges]) => ({ key, ...gauges, rates: service?.upstreams.get(key) }));
	return table(columns, rows);
}
