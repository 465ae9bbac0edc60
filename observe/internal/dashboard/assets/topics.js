// The table of topics, with a row for each server.Topics, added up over the processes.

import { count } from "./format.js";
import { byName } from "./tally.js";
import { name, numberColumn, rateColumn, reasonsColumn, table, textColumn } from "./widgets.js";

const columns = [
	textColumn("Name", (row) => name(row.key)),
	numberColumn("Subscriptions", (row) => count(row.subscriptions)),
	rateColumn("Published", "published"),
	reasonsColumn("Refused", "refused", () => "bad"),
	rateColumn("Lost", "lost", "bad"),
	rateColumn("Gaps", "gaps", "warn"),
	rateColumn("Skipped", "skipped", "warn"),
	reasonsColumn("Subscribers aborted", "aborted", () => "bad"),
	rateColumn("Broker failures", "brokerFailures", "bad"),
];

export function topicTable(now, { service }) {
	const used = byName(now.topics).filter(([, { subscriptions, events }]) => subscriptions + events > 0);
	return table(columns, used.map(([key, { subscriptions }]) => ({ key, subscriptions, rates: service?.topics.get(key) })));
}
