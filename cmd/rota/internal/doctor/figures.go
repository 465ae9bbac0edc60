package doctor

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/internal/metrics"
)

type number interface{ ~int | ~int64 | ~float64 }

// ratio is 0 if whole is, as in a watch of one snapshot.
func ratio[N number](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func scaled(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

func seconds(n float64) time.Duration { return scaled(time.Second, n) }

func last[T any](readings []T) T { return readings[len(readings)-1] }

// growth is what a counter gained.
func growth[T any, N number](readings []T, counter func(T) N) N {
	return max(counter(last(readings))-counter(readings[0]), 0)
}

func sum[T any, N number](items []T, of func(T) N) (total N) {
	for _, item := range items {
		total += of(item)
	}
	return total
}

func mean[T any, N number](items []T, of func(T) N) float64 {
	return ratio(float64(sum(items, of)), float64(len(items)))
}

func peak[T any, N number](items []T, of func(T) N) (most N) {
	for _, item := range items {
		most = max(most, of(item))
	}
	return most
}

func each[T, U any](items []T, of func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = of(item)
	}
	return results
}

func where[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

// preferring returns the items with the wanted ones first.
func preferring[T any](items []T, wanted func(T) bool) []T {
	return append(where(items, wanted), slices.DeleteFunc(slices.Clone(items), wanted)...)
}

// ranked returns the items with the greatest first.
func ranked[T any, N number](items []T, by func(T) N) []T {
	return slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(by(b), by(a)) })
}

// above counts the durations beyond bound, which is one of [metrics.Bounds].
func above(h metrics.Histogram, bound time.Duration) int64 {
	return sum(h.Counts[slices.Index(metrics.Bounds[:], bound)+1:], func(n int64) int64 { return n })
}

// ceiling returns the upper end of the bucket that has a quantile, or the last bound.
func ceiling(h metrics.Histogram, q float64) time.Duration {
	for _, bound := range metrics.Bounds {
		if ratio(above(h, bound), h.Count()) <= 1-q {
			return bound
		}
	}
	return last(metrics.Bounds[:])
}
