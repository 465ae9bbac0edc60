// seriesOf turns samples into what a plot draws. A series has one value, or undefined,
// for each sample. Its heights are the same, or in a stacked plot include the series before it.
export function seriesOf(plot, samples) {
	const subjects = new Map();
	samples.forEach((sample, i) => {
		for (const [key, subject] of plot.subjects(sample)) {
			if (!subjects.has(key)) subjects.set(key, { states: Array.from(samples, () => undefined) });
			const seen = subjects.get(key);
			seen.states[i] = seen.latest = subject;
		}
	});
	const series = [...subjects].flatMap(([key, { states, latest }]) => plot.lines.map(({ field, name }, line) => {
		const values = states.map((state) => state?.[field]);
		return {
			key: `${key} ${field}`,
			label: name ? `${latest.label} ${name}` : latest.label,
			look: `${latest.colour} ${plot.stacked ? "area" : line ? "dashed" : "solid"}`,
			worker: latest.worker,
			isCurrent: states.at(-1) !== undefined,
			values,
			heights: values,
		};
	}));
	if (plot.stacked) {
		for (let i = 1; i < series.length; i++) {
			series[i].heights = series[i].values.map((value, j) => (value === undefined ? value : value + series[i - 1].heights[j]));
		}
	}
	return plot.whenAllZero ? series.filter(({ values }) => values.some((value) => value > 0)) : series;
}

// runsOf splits the indexes of a series wherever its line must break.
export function runsOf({ values }, samples) {
	const runs = [];
	values.forEach((value, i) => {
		if (value === undefined) return;
		if (values[i - 1] === undefined || samples[i].afterGap) runs.push([]);
		runs.at(-1).push(i);
	});
	return runs;
}
