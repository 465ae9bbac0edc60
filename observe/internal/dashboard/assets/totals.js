// The whole service in a few figures.

import { quantile } from "./distribution.js";
import { el } from "./dom.js";
import { age, bytes, count, duration, plural, rate } from "./format.js";
import { sum } from "./tally.js";
import { flagged } from "./widgets.js";

export function describeService({ mode, slots, processes: [first] }) {
	const facts = [`${mode} mode`, plural(slots.length, "worker")];
	if (first) facts.push(`pid ${first.pid}`, `up ${age(first.uptime)}`);
	return facts.join(" · ");
}

export function totals(now, { service }) {
	return [
		["Requests", rate(service?.requests)],
		["p50", duration(quantile(0.5, service?.latency))],
		["p99", duration(quantile(0.99, service?.latency))],
		["5xx", flagged("bad", service?.failed > 0, rate(service?.failed))],
		["Stalls", count(sum(now.stallCounts.values()))],
		["Connections", count(sum(now.workers, (worker) => worker.connections))],
		["Resident", bytes(sum(now.processes, (process) => process.resident))],
	].map(([term, value]) => el("div", {}, el("dt", {}, term), el("dd", {}, value)));
}
