// The first look at a slow service: is it a loop, a queue, a dependency or memory?
//
// Each check returns findings. One has a level, a headline, a detail, and a weight that orders those of its level.

import { el } from "./dom.js";
import { bytes, count, duration, percent, plural, rate } from "./format.js";
import { poolRows, semaphoreRows } from "./limits.js";
import { workerKey } from "./rates.js";
import { refusalRows } from "./refusals.js";
import { longLag } from "./snapshot.js";
import { sum } from "./tally.js";
import { name } from "./widgets.js";

const nearlyAll = 0.9;
// A queue stands when it has this many waiters on average, which the odd short wait does not reach.
const standingQueue = 0.5;
// In seconds: a dependency's mean time in finished requests, and its time in one that still waits.
const slowMean = 0.1;
const slowWait = 1;
// A smaller share of failed calls or dropped datagrams shows only in its table.
const notableShare = 0.01;

const finding = (level, weight, headline, ...detail) => ({ level, weight, headline, detail });

export function verdicts(now, rates) {
	const worstLag = Math.max(0, ...now.workers.map((worker) => worker.lag));
	const buffered = sum(now.answering, (process) => process.buffered);
	return [
		tile("Loops", [absentWorkers(now), slowLoops(now, rates)], "Turning freely", `The worst lag is ${duration(worstLag)}.`),
		tile("Queues", [queues(now, rates), losses(rates)], "No standing queue", "Semaphores and pools keep up."),
		tile("Dependencies", [dependencies(now, rates), outages(rates)], "None is slow", "No route waits long for one."),
		tile("Memory", memory(now, rates), "Within budget", buffered ? `${bytes(buffered)} is buffered.` : "Nothing is buffered."),
	];
}

function tile(title, findings, ...allClear) {
	const isBad = ({ level }) => Number(level === "bad");
	const found = findings.flat(Infinity).filter(Boolean).sort((a, b) => isBad(b) - isBad(a) || b.weight - a.weight);
	const { level, headline, detail } = found[0] ?? finding("good", 0, ...allClear);
	return el("article", { id: `verdict-${title.toLowerCase()}`, class: `card verdict ${level}` },
		el("h2", {}, title, found.length > 1 && el("small", {}, `+${found.length - 1} more`)),
		el("strong", {}, headline),
		el("p", {}, detail),
	);
}

function absentWorkers(now) {
	const silent = now.processes.filter((process) => process.silent);
	// A silent process's slot is not up either, but has been spoken of.
	const isSilent = (id) => silent.some((process) => process.workers.some((worker) => worker.id === id));
	return [
		silent.map((p) => finding("bad", 0, "A process is silent", name(p.name), `, pid ${p.pid}, does not answer.`)),
		startOrStop(now) ?? now.slots.map((slot, id) => !slot.up && !isSilent(id) && finding("bad", 0, `Worker ${id} is down`, `Restarts so far: ${slot.restarts}.`)),
	];
}

// While the service starts or stops, a worker that does not serve is no fault.
function startOrStop({ starting, stopping, workers }) {
	const open = sum(workers, (worker) => worker.connections);
	if (stopping) return finding("plain", Infinity, "Stopping", `It still has ${plural(open, "connection")}.`);
	return starting ? finding("plain", Infinity, "Starting", "It waits for its workers to be ready.") : undefined;
}

function slowLoops(now, rates) {
	return now.answering.map((process) => process.workers.map((worker) => {
		const { busy, stalls } = rates.workers.get(workerKey(process, worker)) ?? {};
		const who = `Worker ${worker.id}`;
		const last = worker.stalls.at(-1);
		if (worker.held >= longLag) {
			return finding("bad", worker.held, `${who} is blocked`, `For ${duration(worker.held)} so far`, culprit(worker.ongoingStall));
		}
		if (stalls > 0 && last) return finding("warn", last.duration, `${who} stalled just now`, `For ${duration(last.duration)}`, culprit(last));
		if (worker.lag >= longLag) return finding("warn", worker.lag, `${who} lags`, `Input waited up to ${duration(worker.lag)}.`);
		return busy >= nearlyAll && finding("warn", 0, `${who} is saturated`, `It is awake ${percent(busy)} of the time.`);
	}));
}

function culprit(stall) {
	if (stall?.cause === "starved") return ", starved of a processor.";
	const place = stall?.route || stall?.callback;
	return place ? [", in ", name(place), "."] : ".";
}

function queues(now, rates) {
	const check = (kind) => (row) => {
		const { waited, refused } = row.rates ?? {};
		const what = [name(row.name), row.call && [" (", name(row.call), ")"], ` has ${count(row.waiting)} waiting`];
		if (refused > 0) return finding("bad", refused, `A ${kind} is refusing`, what, ` and refuses ${rate(refused)}.`);
		return waited >= standingQueue && finding("warn", waited, `Queue for a ${kind}`, what, row.wait ? `; the mean wait is ${duration(row.wait)}.` : ".");
	};
	const shed = refusalRows(rates).filter((row) => row.kind === "Route").map(
		(row) => finding("bad", row.refused, "Shedding requests", name(row.name), ` sheds ${rate(row.refused)}. ${row.why}.`),
	);
	return [shed, semaphoreRows(now, rates).map(check("semaphore")), poolRows(now, rates).map(check("pool"))];
}

function losses({ service }) {
	const topics = [...service?.topics ?? []].map(([topics, { refused, aborted, skipped }]) => {
		const [full, slow] = [refused.get("queue_full"), aborted.get("slow")];
		return [
			full > 0 && finding("bad", full, "Topics are refusing", name(topics), ` has a full queue, and refuses ${rate(full)}.`),
			slow > 0 && finding("warn", slow, "Slow subscribers", name(topics), ` aborts ${rate(slow)}.`),
			skipped > 0 && finding("warn", skipped, "Slow subscribers", name(topics), ` skips messages at ${rate(skipped)}.`),
		];
	});
	const sockets = [...service?.udp ?? []].map(([socket, { received, sent, dropped }]) => {
		const drops = sum(dropped.values());
		return drops > 0 && drops >= notableShare * Math.max(received, sent) && finding("bad", drops, "Dropping datagrams", name(socket), ` drops ${rate(drops)}.`);
	});
	return [topics, sockets];
}

function outages({ service }) {
	const check = (all, test) => [...all ?? []].map(([key, rates]) => test(name(key), rates));
	return [
		check(service?.upstreams, (upstream, { calls, failures }) => {
			const failed = sum(failures.values());
			return failed > 0 && failed >= notableShare * calls && finding("bad", failed, "An upstream is failing", "Calls to ", upstream, ` fail at ${rate(failed)}.`);
		}),
		check(service?.topics, (topics, { brokerFailures }) => brokerFailures > 0
			&& finding("bad", brokerFailures, "A broker is failing", "Calls for the topics ", topics, ` fail at ${rate(brokerFailures)}.`)),
		check(service?.limiters, (limiter, { fallbacks }) => fallbacks > 0
			&& finding("bad", fallbacks, "A rate has lost Redis", limiter, ` allows ${rate(fallbacks)} without it.`)),
	];
}

function dependencies(now, { service }) {
	// While a loop is held, every wait on it grows, however soon the dependency answered.
	const held = Math.max(0, ...now.workers.map((worker) => worker.held));
	return [...new Set([...now.routes.keys(), ...now.waiting.keys()])].map((route) => {
		const { requests, spent } = service?.routes.get(route) ?? {};
		const { count: waiters, longest } = now.waiting.get(route)?.get("dependency") ?? {};
		const each = requests > 0 ? spent.dependency / requests : 0;
		const slow = (weight, text) => finding("warn", weight, "Slow dependency", name(route), text);
		if (longest - held >= slowWait && longest > 2 * each) return slow(longest, ` has ${count(waiters)} waiting, for up to ${duration(longest)}.`);
		return each >= slowMean && slow(each, ` waits ${duration(each)} a request.`);
	});
}

function memory(now, { service }) {
	return [
		service?.evictions > 0 && finding("bad", 0, "Evicting connections", `The budget is spent: ${rate(service.evictions)} are aborted.`),
		now.answering.map(({ name: process, buffered, budget }) => budget > 0 && buffered >= nearlyAll * budget
			&& finding("warn", buffered / budget, "Budget nearly spent", name(process), ` buffers ${bytes(buffered)} of ${bytes(budget)}.`)),
	];
}
