// The table of routes, added up over the workers, with those that have ended.

import { quantile } from "./distribution.js";
import { el } from "./dom.js";
import { count, duration, percent, rate } from "./format.js";
import { activities } from "./snapshot.js";
import { byName, sum } from "./tally.js";
import { bar, flagged, legendEntry, name, numberColumn, table, textColumn } from "./widgets.js";

const look = (activity) => `activity-${activity} area`;

export const activityLegend = () => activities.map((activity) => legendEntry({ look: look(activity), label: activity }));

export function routeTable(now, { service }) {
	const latency = (q) => ({ rates }) => duration(quantile(q, rates?.latency));
	const columns = [
		textColumn("Route", (row) => name(row.key)),
		numberColumn("Requests", ({ rates }) => rate(rates?.requests)),
		numberColumn("Since the start", ({ answered }) => count(answered)),
		numberColumn("4xx", ({ rates }) => flagged("warn", rates?.rejected > 0, rate(rates?.rejected))),
		numberColumn("5xx", ({ rates }) => flagged("bad", rates?.failed > 0, rate(rates?.failed))),
		numberColumn("p50", latency(0.5)),
		numberColumn("p99", latency(0.99)),
		textColumn("Where the time went", ({ rates }) => timeSpent(rates?.spent)),
		textColumn("Waiting now", ({ waiting }) => waitingNow(waiting)),
	];
	const names = new Set([...now.routes.keys(), ...now.waiting.keys()]);
	const rows = [...names].sort().map((route) => {
		const waiting = now.waiting.get(route) ?? new Map();
		const rates = service?.routes.get(route);
		return { key: route, waiting, rates, answered: now.routes.get(route)?.counters.requests, faded: !rates?.requests && waiting.size === 0 };
	});
	return table(columns, rows, "No request has come yet.");
}

function timeSpent(spent = {}) {
	const whole = sum(Object.values(spent));
	if (whole === 0) return "–";
	const parts = Object.entries(spent).map(([activity, seconds]) => (
		{ colour: look(activity), share: seconds / whole, label: `${activity} ${percent(seconds / whole)}` }
	));
	return [bar(parts), parts.reduce((a, b) => (b.share > a.share ? b : a)).label];
}

function waitingNow(waiting) {
	if (waiting.size === 0) return "–";
	return el("span", { class: "legend" }, byName(waiting).map(([activity, wait]) => (
		legendEntry({ look: look(activity), label: `${count(wait.count)} ${activity}, up to ${duration(wait.longest)}` })
	)));
}
