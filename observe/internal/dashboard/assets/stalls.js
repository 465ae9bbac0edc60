import { el, render } from "./dom.js";
import { clock, duration } from "./format.js";
import { colour } from "./sample.js";
import { badge, empty, name, swatch } from "./widgets.js";

const mostListed = 20;

// StallList also remembers stalls that the server has forgotten, so that one which is being read stays.
export class StallList {
	#list;
	#stalls = [];

	constructor(list) {
		this.#list = list;
	}

	show({ processes, pastStalls }) {
		const known = new Map(this.#stalls.map((stall) => [stall.key, { ...stall, ongoing: false, isPinned: false }]));
		const current = processes.flatMap(({ pid, workers }) => workers.flatMap(({ id, stalls }) => stalls.map((stall) => ({ ...stall, worker: id, pid }))));
		for (const stall of [...pastStalls, ...current]) {
			const key = `${stall.pid}/${stall.worker}/${stall.number}`;
			known.set(key, { ...stall, key, isPinned: stall.ongoing || stall.unfinished });
		}
		const inUse = this.#inUse();
		this.#stalls = [...known.values()]
			.sort((a, b) => b.began - a.began || a.worker - b.worker)
			.filter((stall, i) => i < mostListed || stall.isPinned || inUse.has(stall.key));
		render(this.#list, this.#stalls.length ? this.#stalls.map(entry) : empty("No loop has stalled."));
	}

	// A stall that is being read stays, however many come after it.
	#inUse() {
		const selected = getSelection().isCollapsed ? null : getSelection().anchorNode;
		const entries = [...this.#list.querySelectorAll("details")].filter((details) => details.open || details.contains(selected));
		return new Set(entries.map((details) => details.dataset.stall));
	}
}

function entry(stall) {
	return el("details", { key: stall.key, "data-stall": stall.key },
		el("summary", {},
			el("time", { title: new Date(stall.began).toString() }, clock(stall.began)),
			el("span", { title: `pid ${stall.pid}` }, swatch(`${colour(stall.worker)} area`), `worker ${stall.worker}`),
			el("b", {}, duration(stall.duration)),
			el("span", { class: "cause" }, stall.cause, stall.phase && ` in ${stall.phase}`),
			el("span", { class: "culprit" }, stall.route && name(stall.route), stall.callback && name(stall.callback)),
			stall.ongoing && badge("bad", "ongoing"),
			stall.unfinished && badge("warn", "its process ended"),
		),
		stall.stack ? el("pre", {}, stall.stack) : empty(whyNoStack(stall)),
	);
}

function whyNoStack({ cause }) {
	return cause === "starved" ? "The loop was waiting for a processor, so no callback is to blame." : "No stack could be taken.";
}
