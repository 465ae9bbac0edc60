// The table of HTTP/2 connections, added up over the workers.

import { count } from "./format.js";
import { numberColumn, rateColumn, reasonsColumn, table } from "./widgets.js";

const columns = [
	numberColumn("Open connections", (row) => count(row.open)),
	rateColumn("New connections", "connections"),
	rateColumn("Streams", "streams"),
	// A client may cancel its own requests.
	reasonsColumn("Streams reset", "resets", (reason) => (reason === "client" ? undefined : "warn")),
	reasonsColumn("Connections closed with an error", "goAways", () => "bad"),
];

export function http2Table({ http2 }, { service }) {
	return http2?.ever > 0 && table(columns, [{ key: "all", open: http2.open, rates: service?.http2 }]);
}
