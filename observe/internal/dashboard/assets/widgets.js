// The small parts that several views share.

import { el } from "./dom.js";
import { rate } from "./format.js";
import { byName } from "./tally.js";

export const empty = (text) => el("p", { class: "empty" }, text);

// A level is "good", "warn", "bad" or "plain".
export const badge = (level, text) => el("span", { class: `badge ${level}` }, text);

export const flagged = (level, isFlagged, text) => el("span", { class: isFlagged ? level : undefined }, text);

// name shows text that the service or a client chose, set apart so that its direction cannot reorder what is around it.
export const name = (text) => el("bdi", { class: "name" }, text);

export const swatch = (look) => el("i", { class: `swatch ${look}` });

export const legendEntry = ({ look, label }) => el("span", {}, swatch(look), el("bdi", {}, label));

// bar lays parts end to end. Each has a colour, a label, and a share of the whole length.
export function bar(parts) {
	let end = 0;
	const shown = parts.filter((part) => part.share > 0);
	const title = shown.map((part) => part.label).join("\n");
	return el("span", { class: "bar", role: "img", title }, el("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
		shown.map(({ colour, share }) => el("rect", { class: colour, x: (end += share) - share, width: share, height: 1 })),
	));
}

// table shows rows, each with a key. A column has a title, a cell(row), and may have a class.
// Without rows it shows whenEmpty, or nothing.
export function table(columns, rows, whenEmpty) {
	if (rows.length === 0) return whenEmpty && empty(whenEmpty);
	return el("table", {},
		el("thead", {}, el("tr", {}, columns.map((column) => el("th", { class: column.class, scope: "col" }, column.title)))),
		el("tbody", {}, rows.map((row) => el("tr", { key: row.key, class: row.faded ? "faded" : undefined },
			columns.map((column) => el("td", { class: column.class }, column.cell(row))),
		))),
	);
}

export const textColumn = (title, cell) => ({ title, cell });

export const numberColumn = (title, cell) => ({ title, cell, class: "number" });

// rateColumn shows one of a row's rates. With a level, any rate above zero is flagged.
export const rateColumn = (title, key, level) => numberColumn(title, ({ rates }) => flagged(level, rates?.[key] > 0, rate(rates?.[key])));

// reasonsColumn lists a Map of rates by reason, under the names that the metrics have. levelOf may return nothing.
export function reasonsColumn(title, key, levelOf) {
	return textColumn(title, ({ rates }) => {
		const found = byName(rates?.[key] ?? new Map()).filter(([, each]) => each > 0);
		if (found.length === 0) return rates ? "none" : "–";
		return el("span", { class: "reasons" }, found.map(([reason, each]) => flagged(levelOf(reason), true, [name(reason), ` ${rate(each)}`])));
	});
}
