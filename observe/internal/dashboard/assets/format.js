// Numbers as people read them. What was not measured is a dash.

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const clockFace = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

// inUnits makes a formatter from [size, suffix] pairs, the smallest first.
function inUnits(...units) {
	return (value) => {
		if (!Number.isFinite(value)) return "–";
		if (value === 0) return "0";
		// The margin is for a value that rounds up to the next unit.
		const [size, suffix] = units.findLast(([size]) => value >= size * 0.9995) ?? units[0];
		return threeDigits.format(Math.round((value / size) * 100) / 100) + suffix;
	};
}

export const count = inUnits([1, ""], [1e3, "k"], [1e6, "M"]);
export const rate = inUnits([1, "/s"], [1e3, "k/s"], [1e6, "M/s"]);
export const percent = inUnits([0.01, "%"]);
export const bytes = inUnits([1, " B"], [2 ** 10, " KiB"], [2 ** 20, " MiB"], [2 ** 30, " GiB"]);
export const duration = inUnits([1e-6, " µs"], [1e-3, " ms"], [1, " s"], [60, " min"], [3600, " h"], [86400, " d"]);

// age is a duration in whole units, which changes less often.
export function age(seconds) {
	const unit = [86400, 3600, 60].find((size) => seconds >= size) ?? 1;
	return duration(Math.floor(seconds / unit) * unit);
}

export const clock = (ms) => clockFace.format(ms);

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
