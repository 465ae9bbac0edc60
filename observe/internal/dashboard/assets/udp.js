// The table of UDP sockets, added up over the processes.

import { count } from "./format.js";
import { byName } from "./tally.js";
import { name, numberColumn, rateColumn, reasonsColumn, table, textColumn } from "./widgets.js";

const columns = [
	textColumn("Socket", (row) => name(row.key)),
	rateColumn("Received", "received"),
	rateColumn("Sent", "sent"),
	numberColumn("Pending", (row) => count(row.pending)),
	rateColumn("Handler failures", "failed", "bad"),
	reasonsColumn("Dropped", "dropped", () => "bad"),
];

export function udpTable(now, { service }) {
	const used = byName(now.udp).filter(([, { events }]) => events > 0);
	return table(columns, used.map(([key, { pending }]) => ({ key, pending, rates: service?.udp.get(key) })));
}
