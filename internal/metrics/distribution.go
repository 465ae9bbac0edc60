package metrics

import (
	"math"
	"math/bits"
	"time"
)

// Each doubling of a duration is split into 32 buckets, so none is wider than a 32nd of its lower end.
// The dashboard's distribution.js has the same layout.
const (
	splitBits = 5
	split     = 1 << splitBits
	buckets   = (64 - splitBits) * split
)

// Distribution counts durations finely enough for percentiles. It holds only the doublings
// between its shortest and its longest, at 256 bytes each. A copy shares the counts.
type Distribution struct {
	// First is the number of the bucket that Counts begins with.
	First  int     `json:"first"`
	Counts []int64 `json:"counts"`
}

func bucketOf(d time.Duration) int {
	n := uint64(max(d, 0))
	shift := bits.Len64(n >> (splitBits + 1))
	return shift*split + int(n>>(shift&63))
}

func lowerEnd(bucket int) time.Duration {
	shift := max(bucket/split-1, 0)
	return time.Duration(bucket-shift*split) << shift
}

// Record counts d.
func (s *Distribution) Record(d time.Duration) {
	bucket := bucketOf(d)
	if uint(bucket-s.First) >= uint(len(s.Counts)) {
		s.cover(bucket, bucket+1)
	}
	s.Counts[bucket-s.First]++
}

// cover makes room for the buckets from first up to end. It grows by whole doublings, and so seldom.
func (s *Distribution) cover(first, end int) {
	if len(s.Counts) == 0 {
		s.First = first
	} else if first >= s.First && end <= s.First+len(s.Counts) {
		return
	}
	first, end = min(first, s.First), max(end, s.First+len(s.Counts))
	first, end = first/split*split, (end+split-1)/split*split
	counts := make([]int64, end-first)
	copy(counts[s.First-first:], s.Counts)
	s.First, s.Counts = first, counts
}

// Add adds times of other, which may be negative. It ignores one with buckets that no duration has.
func (s *Distribution) Add(other Distribution, times int64) {
	if len(other.Counts) == 0 || other.First < 0 || other.First > buckets-len(other.Counts) {
		return
	}
	s.cover(other.First, other.First+len(other.Counts))
	for i, n := range other.Counts {
		s.Counts[other.First-s.First+i] += times * n
	}
}

// Since returns what s has gained over an earlier reading, in counts of its own.
func (s Distribution) Since(earlier Distribution) (gain Distribution) {
	gain.Add(s, 1)
	gain.Add(earlier, -1)
	return gain
}

// Clone returns a copy with counts of its own.
func (s Distribution) Clone() Distribution { return s.Since(Distribution{}) }

// Count returns how many were recorded.
func (s Distribution) Count() (total int64) {
	for _, n := range s.Counts {
		total += n
	}
	return total
}

// Quantile returns the duration that a share q of all are within, or 0 if there are none. It is the
// lower end of a bucket, and so up to 3.1% short, but never longer than one that was recorded.
func (s Distribution) Quantile(q float64) time.Duration { return s.at(rank(q, s.Count())) }

// rank returns the place of a quantile among count sorted values, from 1.
func rank(q float64, count int64) int64 {
	const roundingError = 1e-6 // of the product, which must not push a whole number up
	return int64(math.Ceil(q*float64(count) - roundingError))
}

// at returns 0 for a rank below 1.
func (s Distribution) at(rank int64) time.Duration {
	for i, n := range s.Counts {
		if 0 < rank && rank <= n {
			return lowerEnd(s.First + i)
		}
		rank -= n
	}
	return 0
}
