// What each chart shows. A plot draws each of its lines for each of its subjects in a sample.
// Its second line is dashed, and its mark is a level to compare them with.
// One with whenAllZero leaves out the lines that never rise, and says that if none is left.

import { bytes, count, duration, percent, rate } from "./format.js";
import { colour } from "./sample.js";
import { binary, decades, linear, wholeShare } from "./scale.js";
import { longLag, phases } from "./snapshot.js";
import { mean } from "./tally.js";

const workers = (sample) => sample.workers;
const processes = (sample) => sample.processes;

function meanPhases(sample) {
	const shares = mean([...sample.workers.values()].map((worker) => worker.phases).filter(Boolean));
	return new Map(phases.map((phase, i) => [phase, { label: phase, colour: phaseColour(i), share: shares?.[phase] }]));
}

// Phases skip the first colours, which most services' workers have.
export const phaseColour = (index) => colour(index + 3);

function budget(sample) {
	const value = Math.max(0, ...[...sample.processes.values()].map((process) => process.budget));
	return value > 0 ? { value, label: `budget ${bytes(value)}` } : undefined;
}

export const plots = [
	{
		id: "throughput", title: "Throughput", note: "requests",
		subjects: workers, lines: [{ field: "requests" }], format: rate, scale: linear(4),
	},
	{
		id: "latency", title: "Latency", note: "log scale",
		subjects: workers, lines: [{ field: "p99", name: "p99" }, { field: "p50", name: "p50" }], format: duration, scale: decades(1e-5, 0.01),
	},
	{
		id: "lag", title: "Loop lag", note: "worst of each second, log scale",
		subjects: workers, lines: [{ field: "lag" }], format: duration, scale: decades(1e-4, 1),
		mark: () => ({ value: longLag, label: duration(longLag) }),
	},
	{
		id: "errors", title: "Errors", note: "responses",
		subjects: workers, lines: [{ field: "failed", name: "5xx" }, { field: "rejected", name: "4xx" }], format: rate, scale: linear(4),
	},
	{
		id: "utilisation", title: "Utilisation", note: "time awake",
		subjects: workers, lines: [{ field: "busy" }], format: percent, scale: wholeShare,
	},
	{
		id: "phases", title: "Phases", note: "mean of the plotted workers", stacked: true,
		subjects: meanPhases, lines: [{ field: "share" }], format: percent, scale: linear(0.04),
	},
	{
		id: "queues", title: "Loop queues", note: "entries",
		subjects: workers, lines: [{ field: "ready", name: "ready to run" }, { field: "tasks", name: "tasks" }], format: count, scale: linear(4),
	},
	{
		id: "waiters", title: "Semaphore and pool queues", note: "waiters", whenAllZero: "Nothing has queued",
		subjects: (sample) => sample.limits, lines: [{ field: "waiting" }], format: count, scale: linear(4),
	},
	{
		id: "connections", title: "Connections", note: "",
		subjects: workers, lines: [{ field: "connections", name: "open" }, { field: "paused", name: "paused" }], format: count, scale: linear(4),
	},
	{
		id: "cpu", title: "Processor", note: "of one core, per process",
		subjects: processes, lines: [{ field: "cpu" }], format: percent, scale: linear(1),
	},
	{
		id: "resident", title: "Resident memory", note: "per process",
		subjects: processes, lines: [{ field: "resident" }], format: bytes, scale: binary,
	},
	{
		id: "buffered", title: "Buffered", note: "per process",
		subjects: processes, lines: [{ field: "buffered" }], format: bytes, scale: binary, mark: budget,
	},
];
