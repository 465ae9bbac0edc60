import { el, render } from "./dom.js";
import { clock } from "./format.js";
import { runsOf, seriesOf } from "./series.js";
import { legendEntry } from "./widgets.js";

const margin = { top: 8, right: 6, bottom: 20, left: 54 };
const minuteMs = 60_000;
const mostListed = 8; // in a legend or a tooltip
const crowd = 16; // more lines than this are drawn thinner, which is also much faster

// Chart draws one plot into a figure, and shows its values under the pointer.
export class Chart {
	#plot;
	#parts;
	#samples = [];
	#series = [];
	#frame;
	#pointerX;

	static describe({ id, title, note }) {
		return el("figure", { id, class: "card" },
			el("figcaption", {}, title, " ", el("small", {}, note)),
			el("div", { class: "plot" }, el("svg", { role: "img", "aria-label": title }, el("g", {}), el("g", {})), el("div", {})),
			el("div", { class: "legend" }),
		);
	}

	constructor(plot, figure) {
		const [area, legend] = figure.querySelectorAll(".plot, .legend");
		const [drawing, cursor] = area.querySelectorAll("g");
		this.#plot = plot;
		this.#parts = { legend, drawing, cursor, tooltip: area.lastChild };
		for (const type of ["pointerdown", "pointermove"]) {
			area.addEventListener(type, (event) => this.#point(event.clientX - area.getBoundingClientRect().left));
		}
		area.addEventListener("pointerleave", () => this.#point(undefined));
	}

	// show draws samples, of which there is at least one, in a box of this size.
	show(samples, size) {
		const plot = this.#plot;
		const series = seriesOf(plot, samples);
		const mark = plot.mark?.(samples.at(-1));
		const highest = Math.max(mark?.value ?? 0, ...series.map((s) => Math.max(...s.heights.map((height) => height ?? 0))));
		const frame = makeFrame(size, samples, plot.scale(highest));
		// Stacked areas all rise from the axis, so the highest goes at the back.
		const paths = (plot.stacked ? series.toReversed() : series).map((s) => path(s, samples, frame, plot.stacked));
		const isEmpty = series.every((s) => s.values.every((value) => value === undefined));
		render(this.#parts.drawing, [
			axes(frame, plot.format),
			el("g", { class: series.length > crowd ? "series crowded" : "series" }, paths),
			mark && markLine(mark, frame),
			isEmpty && notice(plot.whenAllZero ?? "Nothing to plot yet", frame),
		]);
		render(this.#parts.legend, legend(plot, series));
		[this.#samples, this.#series, this.#frame] = [samples, series, frame];
		this.#point(this.#pointerX);
	}

	#point(x) {
		this.#pointerX = x;
		const frame = this.#frame;
		const i = x === undefined ? -1 : this.#nearestReading(x);
		if (i < 0) {
			render(this.#parts.cursor, []);
			render(this.#parts.tooltip, []);
			return;
		}
		const { at } = this.#samples[i];
		const readings = this.#series.map((s) => ({ ...s, value: s.values[i] })).filter(({ value }) => value !== undefined);
		const cursorX = frame.x(at);
		render(this.#parts.cursor, el("line", { class: "cursor", x1: cursorX, x2: cursorX, y1: frame.top, y2: frame.bottom }));
		render(this.#parts.tooltip, tooltip(at, readings, this.#plot.format, cursorX > frame.right / 2 ? "left" : "right"));
	}

	// nearestReading is the index of the sample nearest to x that has any value, or -1.
	#nearestReading(x) {
		const hasValue = (i) => this.#series.some((s) => s.values[i] !== undefined);
		const distances = this.#samples.map(({ at }, i) => (hasValue(i) ? Math.abs(this.#frame.x(at) - x) : undefined));
		return distances.indexOf(Math.min(...distances.filter(Number.isFinite)));
	}
}

// A frame maps times and values to pixels. It spans whole minutes, as few as hold the samples.
function makeFrame({ width, height }, samples, scale) {
	const { top, left } = margin;
	const [right, bottom] = [width - margin.right, height - margin.bottom];
	const end = samples.at(-1).at;
	const minutes = Math.max(Math.ceil((end - samples[0].at) / minuteMs), 1);
	const round = (pixels) => Math.round(pixels * 10) / 10;
	return {
		top, left, right, bottom, end, minutes,
		ticks: scale.ticks,
		x: (at) => round(right - ((end - at) / (minutes * minuteMs)) * (right - left)),
		y: (value) => round(bottom - scale.place(value) * (bottom - top)),
	};
}

function axes(frame, format) {
	const levels = frame.ticks.map((value) => {
		const y = Math.round(frame.y(value)) + 0.5;
		return [el("line", { x1: frame.left, x2: frame.right, y1: y, y2: y }), el("text", { class: "level", x: frame.left - 6, y }, format(value))];
	});
	const minutesAgo = frame.minutes === 1 ? [0.5, 1] : Array.from({ length: frame.minutes }, (_, i) => i + 1);
	const y = frame.bottom + 15;
	return el("g", { class: "axes" },
		levels,
		minutesAgo.map((ago) => el("text", { class: "middle", x: frame.x(frame.end - ago * minuteMs), y }, ago < 1 ? "−30s" : `−${ago}m`)),
		el("text", { class: "end", x: frame.right, y }, "now"),
	);
}

function path(series, samples, frame, filled) {
	const x = (i) => frame.x(samples[i].at);
	const strokes = runsOf(series, samples).map((run) => {
		const line = "M" + run.map((i) => `${x(i)},${frame.y(series.heights[i])}`).join("L");
		// A stroke of no length makes a lone point visible.
		return line + (filled ? `V${frame.bottom}H${x(run[0])}Z` : "h0");
	});
	return el("path", { key: series.key, class: series.look, d: strokes.join("") });
}

function markLine({ value, label }, frame) {
	const y = frame.y(value);
	return el("g", { class: "mark" },
		el("line", { x1: frame.left, x2: frame.right, y1: y, y2: y }),
		el("text", { x: frame.left + 4, y: y < frame.top + 12 ? y + 12 : y - 4 }, label),
	);
}

function notice(text, frame) {
	return el("text", { class: "notice middle", x: (frame.left + frame.right) / 2, y: frame.bottom / 2 }, text);
}

function legend(plot, series) {
	if (plot.lines.length > 1) {
		return plot.lines.map(({ name }, i) => legendEntry({ look: `colour-plain ${i ? "dashed" : "solid"}`, label: name }));
	}
	// Many workers are left to the picker above the charts, which has every one's colour.
	const current = series.filter((s) => s.isCurrent || plot.whenAllZero);
	const listed = current.length > mostListed ? current.filter((s) => s.worker === undefined) : current;
	return [listed.slice(0, mostListed).map(legendEntry), more(listed.length - mostListed)];
}

function tooltip(at, readings, format, side) {
	const listed = readings.length > mostListed ? readings.toSorted((a, b) => b.value - a.value).slice(0, mostListed) : readings;
	return el("div", { class: `tooltip ${side}` },
		el("time", {}, clock(at)),
		listed.map((reading) => el("p", {}, legendEntry(reading), el("b", {}, format(reading.value)))),
		more(readings.length - listed.length),
	);
}

const more = (unlisted) => unlisted > 0 && el("small", {}, `+${unlisted} more`);
