// A sample is what the charts keep of one snapshot: Maps of subjects, each with a label, a colour
// and a few numbers. A number that was not measured is undefined, and leaves a gap in its line.

import { addLatencies, quantile } from "./distribution.js";
import { workerKey } from "./rates.js";
import { byName, group, sum, total } from "./tally.js";

const colours = 10; // as many as theme.css has

export const colour = (index) => `colour-${index % colours}`;

// The loop's other queues, timers and tasks, hold what is not ready to run.
const readyQueues = ["pending", "posted", "immediates", "slices", "closing"];

export function takeSample(now, rates) {
	const loops = now.answering.flatMap((process) => process.workers.map((worker) => (
		[worker.id, { worker, rates: rates.workers.get(workerKey(process, worker)) }]
	)));
	return {
		workers: group(loops, sampleWorker),
		processes: new Map(now.answering.map((process) => [process.pid, sampleProcess(process, rates, now.mode)])),
		limits: sampleLimits(now),
	};
}

// During a reload two loops have one ID. Their traffic adds up, and the worse one speaks for their health.
function sampleWorker(loops) {
	const workers = loops.map((loop) => loop.worker);
	const measured = loops.map((loop) => loop.rates).filter(Boolean);
	const { requests, rejected, failed } = total(measured) ?? {};
	const latency = addLatencies(measured.map((rates) => rates.latency));
	const { busy, phases } = measured.sort((a, b) => b.busy - a.busy)[0] ?? {};
	const queues = total(workers.map((worker) => new Map(Object.entries(worker.queues))));
	const { id } = workers[0];
	return {
		label: `worker ${id}`, colour: colour(id), worker: id,
		requests, rejected, failed, busy, phases,
		p50: quantile(0.5, latency),
		p99: quantile(0.99, latency),
		lag: Math.max(...workers.map((worker) => worker.lag)),
		ready: sum(readyQueues, (name) => queues.get(name) ?? 0),
		tasks: queues.get("tasks") ?? 0,
		connections: sum(workers, (worker) => worker.connections),
		paused: sum(workers, (worker) => worker.paused),
	};
}

function sampleProcess({ name, pid, draining, workers, resident, buffered, budget }, rates, mode) {
	const worker = mode === "process" ? workers[0]?.id : undefined;
	return {
		label: draining ? `${name} (draining)` : name,
		colour: worker === undefined ? "colour-plain" : colour(worker),
		worker, resident, buffered, budget,
		cpu: rates.processes.get(pid)?.cpu,
	};
}

function sampleLimits({ semaphores, pools }) {
	const limits = [
		...byName(pools).map(([name, pool]) => [`${name} pool`, sum(pool.calls.values(), (call) => call.waiting)]),
		...byName(semaphores).map(([name, semaphore]) => [`${name} semaphore`, semaphore.waiting]),
	];
	// Colours are taken from the far end, so that these lines do not pass for the first workers'.
	return new Map(limits.map(([label, waiting], i) => [label, { label, colour: colour(colours - 1 - (i % colours)), waiting }]));
}
