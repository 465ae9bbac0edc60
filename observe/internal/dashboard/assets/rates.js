// Rates come from two snapshots. Each process is compared only with itself, on its
// own clock, so that a worker which comes or goes makes neither a dip nor a spike.
// Latencies stay counts, so that each request has the same weight in a percentile.

import { addLatencies, latencySince } from "./distribution.js";
import { group, growth, mapValues, mean, sum, total } from "./tally.js";

export const workerKey = (process, worker) => `${process.pid}/${worker.id}`;

// ratesBetween returns growth per second: of each process by pid, of each worker by workerKey,
// and of the whole service. What cannot be measured yet is absent.
export function ratesBetween(before, now) {
	const processes = new Map();
	const workers = new Map();
	for (const process of now.answering) {
		const earlier = before?.processes.find(({ pid }) => pid === process.pid);
		const seconds = process.uptime - earlier?.uptime;
		if (!(seconds > 0)) continue; // new, even if its pid is not
		processes.set(process.pid, growth(process.counters, earlier.counters, seconds));
		for (const worker of process.workers) {
			const was = earlier.workers.find(({ id }) => id === worker.id);
			if (!was || replaced(was, worker)) continue;
			const rates = growth(worker.counters, was.counters, seconds);
			workers.set(workerKey(process, worker), { ...workerRates(rates, worker), latency: latencySince(worker.latency, was.latency) });
		}
	}
	const inCharge = now.processes[0];
	if (!processes.has(inCharge?.pid)) return { processes, workers };
	const routes = routeRates(before.routes, now.routes, inCharge.uptime - before.processes[0].uptime);
	return { processes, workers, service: serviceRates([...processes.values()], routes) };
}

// A new loop can take an old one's ID in the same process. It counts from zero again.
function replaced(was, worker) {
	const timeInPhases = ({ counters }) => sum(Object.values(counters.phases));
	return timeInPhases(worker) < timeInPhases(was);
}

function workerRates(rates, worker) {
	const busy = Math.min(rates.busy, 1);
	return { ...rates, busy, phases: splitBusy(busy, rates.phases, worker.ongoingStall?.phase) };
}

function routeRates(before, now, seconds) {
	return new Map([...now].map(([name, route]) => {
		const was = before.get(name);
		return [name, { ...growth(route.counters, was?.counters, seconds), latency: latencySince(route.latency, was?.latency) }];
	}));
}

function serviceRates(processes, routes) {
	const { requests = 0, failed = 0 } = total([...routes.values()]) ?? {};
	return { ...total(processes), requests, failed, routes };
}

// A turn's phases are counted when it ends, so a long stall would show as nothing and then as several hundred percent.
function splitBusy(busy, ended, stalledPhase) {
	const underWay = Math.max(busy - sum(Object.values(ended)), 0);
	const shares = mapValues(ended, (share, phase) => share + (phase === stalledPhase ? underWay : 0));
	const whole = sum(Object.values(shares));
	return mapValues(shares, (share) => (whole > 0 ? (share / whole) * busy : 0));
}

// meanRates averages results of ratesBetween, and adds up their latencies. Each worker counts only where it was measured.
export function meanRates(list) {
	const withLatency = (rates, parts) => ({ ...rates, latency: addLatencies(parts.map((part) => part.latency)) });
	const workers = group(list.flatMap((rates) => [...rates.workers]), (parts) => withLatency(mean(parts), parts));
	const services = list.map((rates) => rates.service).filter(Boolean);
	if (services.length === 0) return { workers };
	const service = mean(services);
	const parts = group(services.flatMap(({ routes }) => [...routes]), (all) => all);
	const routes = new Map([...service.routes].map(([name, rates]) => [name, withLatency(rates, parts.get(name))]));
	return { workers, service: withLatency({ ...service, routes }, [...routes.values()]) };
}
