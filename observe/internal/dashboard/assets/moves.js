// What became of the connections of workers that were replaced or scaled away.

import { count } from "./format.js";
import { flagged, numberColumn, table } from "./widgets.js";

const columns = [
	numberColumn("Moved to another worker", (row) => count(row.moved)),
	numberColumn("Closed instead", (row) => count(row.closed)),
	numberColumn("Failed to save or restore", (row) => flagged("bad", row.failed > 0, count(row.failed))),
];

export function moveTable({ moves }) {
	return moves.moved + moves.closed + moves.failed > 0 && table(columns, [{ key: "all", ...moves }]);
}
