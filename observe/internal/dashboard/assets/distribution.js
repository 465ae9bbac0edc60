// A latency has the count of some requests, and their distribution: a Map from the number
// of a bucket to its count, without the empty ones. The buckets are those of vitals.Distribution.

import { sum } from "./tally.js";

const split = 32;
// Of a product, which must not push a whole number up.
const roundingError = 1e-6;

export function readDistribution(json) {
	const counts = new Map();
	json?.counts?.forEach((count, i) => count > 0 && counts.set(json.first + i, count));
	return counts;
}

export function addLatencies(latencies) {
	const distribution = new Map();
	for (const latency of latencies) {
		for (const [bucket, count] of latency.distribution) distribution.set(bucket, count + (distribution.get(bucket) ?? 0));
	}
	return { count: sum(latencies, (latency) => latency.count), distribution };
}

export function latencySince(now, before) {
	if (!before) return now;
	const gains = [...now.distribution].map(([bucket, count]) => [bucket, count - (before.distribution.get(bucket) ?? 0)]);
	return { count: now.count - before.count, distribution: new Map(gains.filter(([, gain]) => gain > 0)) };
}

// lowerEnd is in nanoseconds.
function lowerEnd(bucket) {
	const shift = Math.max(Math.floor(bucket / split) - 1, 0);
	return (bucket - shift * split) * 2 ** shift;
}

// The page shows three digits. Rounding up to them could give more than the slowest request took.
function cutToThreeDigits(nanoseconds) {
	const unit = 10 ** Math.max(String(nanoseconds).length - 3, 0);
	return Math.floor(nanoseconds / unit) * unit;
}

// quantile returns the latency, in seconds, that a share q of some requests are within. It is up to 4% short.
// It is undefined without requests, or if a worker of an older release has counted some in no distribution.
export function quantile(q, latency) {
	if (!latency || sum(latency.distribution.values()) !== latency.count) return undefined;
	let rank = Math.ceil(q * latency.count - roundingError);
	for (const [bucket, count] of [...latency.distribution].sort(([a], [b]) => a - b)) {
		if (rank <= count) return cutToThreeDigits(lowerEnd(bucket)) / 1e9;
		rank -= count;
	}
	return undefined;
}
