// A tally is a number, or a Map or object of tallies. What is missing counts as zero.
// Names that the service chose are always keys of a Map, where "constructor" means nothing special.

function combine(a, b, operation) {
	const shape = a ?? b;
	if (typeof shape === "number") return operation(a ?? 0, b ?? 0);
	if (shape instanceof Map) {
		const keys = new Set([...(a?.keys() ?? []), ...(b?.keys() ?? [])]);
		return new Map([...keys].map((key) => [key, combine(a?.get(key), b?.get(key), operation)]));
	}
	return mapValues(shape, (_, key) => combine(a?.[key], b?.[key], operation));
}

// total adds tallies of one shape. That of none is undefined.
export function total(tallies) {
	return tallies.length ? tallies.reduce((a, b) => combine(a, b, (x, y) => x + y)) : undefined;
}

export function mean(tallies) {
	return tallies.length ? combine(total(tallies), undefined, (x) => x / tallies.length) : undefined;
}

// growth is how much each counter rose in a second. One that fell has been reset, and did not rise.
export function growth(now, before, seconds) {
	return combine(now, before, (x, y) => Math.max(x - y, 0) / seconds);
}

export function sum(items, pick = (item) => item) {
	return [...items].reduce((result, item) => result + pick(item), 0);
}

export function mapValues(object, convert) {
	const converted = {};
	for (const key in object) converted[key] = convert(object[key], key);
	return converted;
}

// group returns a Map from each key of the [key, value] pairs to what merge makes of its values.
export function group(pairs, merge) {
	const groups = new Map();
	for (const [key, value] of pairs) {
		if (!groups.has(key)) groups.set(key, []);
		groups.get(key).push(value);
	}
	return new Map([...groups].map(([key, values]) => [key, merge(values)]));
}

// byName lists a Map's entries in an order that does not change with the load, so that rows stay where they are.
export function byName(map) {
	return [...map].sort(([a], [b]) => (a < b ? -1 : 1));
}
