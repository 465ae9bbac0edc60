// Turns the JSON of a vitals.Snapshot into the page's own terms: no nulls, times in
// seconds, and everything that only grows set apart as a tally named counters.

import { addLatencies, readDistribution } from "./distribution.js";
import { group, sum, total } from "./tally.js";

const version = 1;

export const phases = ["timers", "pending", "prepare", "poll", "check", "slices", "close"];
export const activities = ["running", "lag", "queue", "dependency", "compute", "client", "stream"];

// longLag is the lag, in seconds, from which a loop counts as held.
export const longLag = 0.1;

const seconds = (nanoseconds) => nanoseconds / 1e9;
const entries = (object) => Object.entries(object ?? {});
const values = (object) => Object.values(object ?? {});
const toMap = (object, convert) => new Map(entries(object).map(([name, value]) => [name, convert(value)]));
const pick = (object, names, convert) => Object.fromEntries(names.map((name) => [name, convert(object?.[name] ?? 0)]));

export function readSnapshot(json) {
	if (json.version !== version) throw new Error(`its vitals are of version ${json.version}, so reload this page`);
	const processes = (json.processes ?? []).map(readProcess);
	const answering = processes.filter((process) => !process.silent);
	const merged = (pickMap) => total(answering.map(pickMap)) ?? new Map();
	return {
		mode: json.mode,
		starting: json.starting,
		stopping: json.stopping,
		slots: json.slots ?? [],
		processes,
		// These four include the workers that have ended.
		routes: toMap(json.totals?.routes, readRoute),
		stallCounts: new Map(entries(json.totals?.stalls).map(([id, count]) => [Number(id), count])),
		pastStalls: (json.totals?.past_stalls ?? []).map(readStall),
		moves: { ...pick(json.moves, ["moved", "closed"], Number), failed: json.totals?.failed_moves ?? 0 },
		// The rest leave out silent processes, whose gauges are old.
		answering,
		workers: answering.flatMap((process) => process.workers),
		semaphores: group(answering.flatMap((process) => [...process.semaphores]), mergeSemaphores),
		pools: merged(poolsInService),
		upstreams: merged((process) => process.upstreams),
		limiters: group(answering.flatMap((process) => [...process.limiters]), mergeLimiters),
		topics: merged((process) => process.topics),
		udp: merged((process) => process.udp),
		http2: total(answering.map((process) => process.http2)),
		waiting: mergeWaiting(answering.flatMap((process) => process.workers)),
	};
}

// The limit of a shared semaphore is for all processes together, and each of them reports it.
function mergeSemaphores(parts) {
	const sums = total(parts.map((part) => part.gauges));
	return parts.some((part) => part.shared) ? { ...sums, limit: Math.max(...parts.map((part) => part.gauges.limit)) } : sums;
}

// Every process reports the same limit, so it does not add up.
const mergeLimiters = (parts) => ({ limit: Math.max(...parts.map((part) => part.limit)), calls: sum(parts, (part) => part.calls) });

// A primary's idle pool would add to a size that no request can use.
function poolsInService({ pools, workers }) {
	return new Map([...pools].filter(([, pool]) => workers.length > 0 || pool.calls.size > 0));
}

function readProcess(json) {
	const { name, pid, draining, silent, buffered, budget, evictions, runtime } = json;
	const workers = (json.workers ?? []).map(readWorker);
	const http2 = total([readHTTP2(), ...(json.workers ?? []).map((worker) => readHTTP2(worker.http2))]);
	return {
		name, pid, draining, silent, buffered, budget, workers,
		uptime: seconds(json.uptime),
		resident: runtime.resident || runtime.go_memory, // only Linux tells the first
		semaphores: toMap(json.semaphores, (s) => ({ shared: s.shared, gauges: { limit: s.limit, inUse: s.in_use, waiting: s.waiting.now } })),
		pools: toMap(json.pools, (pool) => ({
			size: pool.size,
			calls: toMap(pool.calls, (call) => ({ inUse: call.running.now, waiting: call.queued.now })),
		})),
		upstreams: toMap(json.upstreams, (u) => ({ waiting: u.waiting.now, connecting: u.connecting.now })),
		limiters: toMap(json.rates, (r) => ({ limit: r.limit, calls: r.allowed + r.refused })),
		topics: toMap(json.topics, (t) => ({ subscriptions: t.subscriptions, events: t.published + t.broker_failures + sum(values(t.refused)) + sum(values(t.aborted)) })),
		udp: toMap(json.udp, (u) => ({ pending: u.pending, events: u.received + u.sent + sum(values(u.dropped)) })),
		http2: { open: http2.open, ever: http2.counters.connections },
		counters: {
			cpu: seconds(runtime.cpu),
			evictions,
			semaphores: toMap(json.semaphores, (s) => ({
				admitted: s.granted, refused: sum(values(s.refused)), reasons: toMap(s.refused, Number), waited: s.waiting.seconds,
			})),
			upstreams: toMap(json.upstreams, (u) => (
				{ calls: u.waiting.entered, waited: u.waiting.seconds, retries: u.retries, failures: toMap(u.failures, Number) }
			)),
			limiters: toMap(json.rates, (r) => pick(r, ["allowed", "refused", "fallbacks"], Number)),
			topics: toMap(json.topics, (t) => ({
				...pick(t, ["published", "lost", "gaps", "skipped"], Number),
				refused: toMap(t.refused, Number), aborted: toMap(t.aborted, Number), brokerFailures: t.broker_failures,
			})),
			udp: toMap(json.udp, (u) => ({ ...pick(u, ["received", "sent", "failed"], Number), dropped: toMap(u.dropped, Number) })),
			http2: http2.counters,
			pools: toMap(json.pools, (pool) => toMap(pool.calls, (call) => (
				{ admitted: call.running.entered, refused: call.refused, waited: call.queued.seconds }
			))),
		},
	};
}

function readHTTP2(json) {
	const counters = { ...pick(json, ["connections", "streams"], Number), resets: toMap(json?.resets, Number), goAways: toMap(json?.goaways, Number) };
	return { open: json?.open ?? 0, counters };
}

function readWorker(json) {
	const { id, connections, paused, backlogged, loop } = json;
	const stalls = (json.recent_stalls ?? []).map(readStall);
	const routes = values(json.routes).map(readRoute);
	const { requests = 0, rejected = 0, failed = 0 } = total(routes.map((route) => route.counters)) ?? {};
	return {
		id, connections, paused, backlogged, stalls,
		ioUring: json.io_uring,
		ongoingStall: stalls.find((stall) => stall.ongoing),
		held: seconds(loop.held),
		lag: seconds(loop.second_max),
		minuteLag: seconds(loop.minute_max),
		queues: loop.queues ?? {},
		waiting: toMap(json.routes, (route) => toMap(route.waiting, (w) => ({ count: w.count, longest: seconds(w.longest) }))),
		latency: addLatencies(routes.map((route) => route.latency)),
		counters: {
			busy: seconds(loop.busy),
			phases: pick(loop.phases, phases, seconds),
			stalls: sum(values(json.stalls)),
			requests, rejected, failed,
		},
	};
}

function readStall(json) {
	return { ...json, began: Date.parse(json.began), duration: seconds(json.duration) };
}

function readRoute(json) {
	const answers = (low, high) => sum(entries(json.latency), ([status, h]) => (status >= low && status < high ? sum(h.counts) : 0));
	return {
		latency: { count: answers(0, Infinity), distribution: readDistribution(json.distribution) },
		counters: {
			requests: answers(0, Infinity),
			rejected: answers(400, 500),
			failed: answers(500, 600),
			shed: toMap(json.shed, Number),
			spent: pick(json.spent, activities, Number),
		},
	};
}

// mergeWaiting returns the requests under way, by route and then by activity.
function mergeWaiting(workers) {
	const merge = (waits) => ({ count: sum(waits, (w) => w.count), longest: Math.max(...waits.map((w) => w.longest)) });
	const byActivity = (maps) => group(maps.flatMap((map) => [...map]).filter(([, w]) => w.count > 0), merge);
	return group(workers.flatMap((worker) => [...worker.waiting]), byActivity);
}
