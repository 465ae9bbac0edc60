import { meanRates, ratesBetween } from "./rates.js";
import { takeSample } from "./sample.js";

const keptMs = 5 * 60_000;
const recentMs = 10_000;
// After a longer silence, as in a hidden tab, a rate would say nothing about the present.
const longestStepMs = 10_000;

// History is all that the page remembers of past snapshots, and is bounded by their age.
export class History {
	samples = [];
	#recent = [];
	#last;

	add(snapshot, at) {
		const step = at - this.samples.at(-1)?.at;
		if (!(step >= 0 && step <= longestStepMs)) this.interrupt();
		const rates = ratesBetween(this.#last, snapshot);
		// What seems to be from the future was taken before the clock was set back.
		const within = (ms) => (entry) => entry.at > at - ms && entry.at <= at;
		const sample = { at, afterGap: !this.#last, ...takeSample(snapshot, rates) };
		this.samples = [...this.samples.filter(within(keptMs)), sample];
		this.#recent = [...this.#recent.filter(within(recentMs)), { at, ...rates }];
		this.#last = snapshot;
	}

	// interrupt leaves a gap. Whatever answers next may be another server with the same pid.
	interrupt() {
		this.#last = undefined;
		this.#recent = [];
	}

	// recentRates are steadier than one second's, for tables that are to be read.
	recentRates() {
		return meanRates(this.#recent);
	}
}
