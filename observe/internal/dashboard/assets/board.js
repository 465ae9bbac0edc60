import { Chart } from "./chart.js";
import { el, render } from "./dom.js";
import { plots } from "./plots.js";
import { colour } from "./sample.js";
import { swatch } from "./widgets.js";

// Board is the grid of charts, with the picker that narrows them all to one worker.
export class Board {
	#grid;
	#picker;
	#charts;
	#samples = [];
	#picked;

	constructor(grid, picker) {
		render(grid, plots.map(Chart.describe));
		this.#grid = grid;
		this.#picker = picker;
		this.#charts = plots.map((plot, i) => new Chart(plot, grid.children[i]));
		picker.addEventListener("click", (event) => {
			const button = event.target.closest("button");
			if (!button) return;
			const id = button.value === "all" ? undefined : Number(button.value);
			this.#picked = id === this.#picked ? undefined : id;
			this.show(this.#samples);
		});
		addEventListener("resize", () => this.show(this.#samples));
	}

	show(samples) {
		this.#samples = samples;
		if (samples.length === 0) return;
		const ids = new Set(samples.flatMap((sample) => [...sample.workers.keys()]));
		if (!ids.has(this.#picked)) this.#picked = undefined;
		render(this.#picker, buttons([...ids].sort((a, b) => a - b), this.#picked));
		const shown = this.#picked === undefined ? samples : samples.map((sample) => narrow(sample, this.#picked));
		// All are of one size. To measure each after drawing the last would lay the page out again each time.
		const size = this.#grid.querySelector(".plot").getBoundingClientRect();
		for (const chart of this.#charts) chart.show(shown, size);
	}
}

function buttons(ids, picked) {
	const button = (id, ...label) => el("button", { key: id ?? "all", value: id ?? "all", "aria-pressed": id === picked }, label);
	return [button(undefined, "All workers"), ids.map((id) => button(id, swatch(`${colour(id)} area`), id))];
}

function narrow(sample, id) {
	const only = (subjects) => new Map([...subjects].filter(([, { worker }]) => worker === id || worker === undefined));
	return { ...sample, workers: only(sample.workers), processes: only(sample.processes) };
}
