// A scale is a vertical axis for values up to some highest one. It has
// ticks, and place(value), which runs from 0 at the bottom to 1 at the top.

const mostSteps = 4;

function evenSteps(highest, step) {
	const steps = Math.ceil(highest / step - 1e-9);
	return {
		ticks: Array.from({ length: steps + 1 }, (_, i) => i * step),
		place: (value) => value / (steps * step),
	};
}

// linear reaches at least as far as least, so that noise on an idle server does not fill the chart.
export const linear = (least) => (highest) => {
	const top = Math.max(highest, least);
	const power = 10 ** Math.floor(Math.log10(top / mostSteps));
	return evenSteps(top, [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * mostSteps >= top));
};

export const wholeShare = () => evenSteps(1, 1 / mostSteps);

export function binary(highest) {
	const top = Math.max(highest, 2 ** 20);
	return evenSteps(top, 2 ** Math.ceil(Math.log2(top / mostSteps)));
}

// decades is for times, where one stall would flatten all else on a linear axis.
export const decades = (floor, least) => (highest) => {
	const steps = Math.ceil(Math.log10(Math.max(highest, least) / floor) - 1e-9);
	return {
		ticks: Array.from({ length: steps + 1 }, (_, i) => floor * 10 ** i),
		place: (value) => Math.log10(Math.max(value / floor, 1)) / steps,
	};
};
