// The table of workers. It also has a row for a process without a loop, and for a slot without a process.

import { quantile } from "./distribution.js";
import { el } from "./dom.js";
import { bytes, count, duration, percent, rate } from "./format.js";
import { phaseColour } from "./plots.js";
import { workerKey } from "./rates.js";
import { colour } from "./sample.js";
import { longLag, phases } from "./snapshot.js";
import { badge, bar, flagged, name, numberColumn, swatch, table, textColumn } from "./widgets.js";

export function workerTable(now, rates) {
	const columns = [
		textColumn("Worker", ({ id, process }) => (id === undefined ? name(process.name) : [swatch(`${colour(id)} area`), id])),
		textColumn("State", (row) => state(row, now)),
		numberColumn("PID", ({ process }) => process?.pid ?? "–"),
		numberColumn("Restarts", ({ slot }) => flagged("warn", slot?.restarts > 0, count(slot?.restarts))),
		numberColumn("Requests", ({ rates }) => rate(rates?.requests)),
		numberColumn("p99", ({ rates }) => duration(quantile(0.99, rates?.latency))),
		numberColumn("Lag, 1 min", ({ worker }) => flagged("warn", worker?.minuteLag >= longLag, duration(worker?.minuteLag))),
		numberColumn("Stalls", ({ id }) => count(id === undefined ? id : now.stallCounts.get(id) ?? 0)),
		textColumn("Awake, by phase", ({ rates }) => (rates ? awake(rates) : "–")),
		numberColumn("Open", ({ worker }) => count(worker?.connections)),
		numberColumn("Paused", ({ worker }) => count(worker?.paused)),
		numberColumn("Backlogged", ({ worker }) => count(worker?.backlogged)),
		now.mode === "process" && numberColumn("Resident", ({ process }) => bytes(process?.resident)),
		textColumn("Profile", profiles),
	];
	return table(columns.filter(Boolean), rowsOf(now, rates), "There are no workers.");
}

// describeIOUring is a note and no warning, as a loop behaves the same without one. An older release does not say.
export function describeIOUring({ workers }) {
	const known = workers.map((worker) => worker.ioUring).filter(Boolean);
	const without = known.filter((ring) => !ring.in_use);
	if (without.length === 0) return known.length > 0 && "io_uring is in use";
	return `io_uring is not in use${without.length < known.length ? ` on ${without.length} of ${known.length}` : ""}: ${without[0].reason}`;
}

function rowsOf({ processes, slots }, rates) {
	const present = processes.flatMap((process) => {
		const row = { key: process.pid, process, faded: process.silent };
		if (process.workers.length === 0) return row;
		return process.workers.map((worker) => {
			const key = workerKey(process, worker);
			return { ...row, key, id: worker.id, worker, slot: slots[worker.id], rates: rates.workers.get(key) };
		});
	});
	const vacant = slots.map((slot, id) => ({ key: `slot ${id}`, id, slot })).filter(({ id }) => !present.some((row) => row.id === id));
	return [...present, ...vacant].sort((a, b) => (a.id ?? -1) - (b.id ?? -1));
}

function state({ process, worker, slot }, { starting, stopping }) {
	if (!process && stopping) return badge("plain", "stopped");
	if (!process) return starting ? badge("plain", "starting") : badge("bad", "down");
	if (process.silent) return badge("bad", "silent");
	const draining = process.draining && badge("warn", "draining");
	if (worker?.held >= longLag) return [badge("bad", `held ${duration(worker.held)}`), draining];
	if (draining) return draining;
	if (!worker) return badge("plain", process.name === "main" ? "primary" : "starting");
	if (slot?.up) return badge("good", "serving");
	return starting ? badge("plain", "starting") : badge("warn", "not serving");
}

function awake(rates) {
	const part = (phase, i) => ({ colour: phaseColour(i), share: rates.phases[phase], label: `${phase} ${percent(rates.phases[phase])}` });
	return [bar(phases.map(part)), percent(rates.busy)];
}

function profiles({ id, process }) {
	// The ID of a draining worker leads to its successor.
	if (!process || process.draining || (id === undefined && process.name !== "main")) return "–";
	const link = (text, profile, query) => {
		const search = new URLSearchParams(id === undefined ? query : { worker: id, ...query }).toString();
		return el("a", { href: `debug/pprof/${profile}${search && "?"}${search}`, target: "_blank" }, text);
	};
	return [link("cpu", "profile", { seconds: 5 }), link("heap", "heap", {}), link("goroutines", "goroutine", { debug: 1 })];
}
