package shm

// There is no total, which a process could die halfway through changing. A taker raises its own
// cell and then adds up the others, so of two that race for the last permit at least one sees
// both, and steps back.

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	// KeyedBuckets is the number of buckets for a semaphore that has keys.
	KeyedBuckets = 1024
	bucketCells  = 1023
	// staleAfter is how long a process that has stopped looking keeps its place in line.
	staleAfter = 5 * sweepEvery
)

type bucket struct {
	used  atomic.Int64 // no cell from here on has ever had an owner
	_     [7]int64
	cells [bucketCells]cell
}

// cell is what one process holds and awaits under one key. It fills a cache line.
type cell struct {
	owner atomic.Int64 // the member's number plus 1, or 0 if the cell is free
	key   atomic.Uint64
	held  atomic.Int64
	// wants is the weight of its first waiter, or 0. That began to wait at since, and was last vouched for at seen.
	wants, since, seen atomic.Int64
	rung               atomic.Int64 // 1 while a wake-up is on its way
	_                  int64
}

// Counts is the area of a semaphore.
type Counts struct {
	*Area
	buckets []bucket
}

// OpenCounts is Open for a semaphore.
func (r *Region) OpenCounts(name string, buckets int, own Settings) (*Counts, error) {
	a, err := r.Open(countsKind, name, buckets*int(unsafe.Sizeof(bucket{})), own)
	if err != nil {
		return nil, err
	}
	return &Counts{a, Slice[bucket](a)}, nil
}

func clearCells(buckets []bucket, member int) {
	for b := range buckets {
		bucket := &buckets[b]
		for i := range bucket.used.Load() {
			if cell := &bucket.cells[i]; cell.owner.Load() == int64(member)+1 {
				cell.held.Store(0)
				cell.wants.Store(0)
				cell.owner.Store(0)
			}
		}
	}
}

// Share is this process's part of a semaphore, or of one of its keys. Its owner locks it.
type Share struct {
	counts  *Counts
	bucket  *bucket
	cell    *cell // nil unless it has joined
	key     uint64
	waiting bool
}

// Join gives s a cell. It reports false if too many other keys are in use.
func (s *Share) Join(c *Counts, key uint64) bool {
	b := &c.buckets[key%uint64(len(c.buckets))]
	for i := range int64(bucketCells) {
		cell := &b.cells[i]
		if cell.owner.Load() != 0 {
			continue
		}
		b.used.CompareAndSwap(i, i+1) // first, so that the primary finds the cell if this process dies
		if cell.owner.CompareAndSwap(0, int64(c.region.self)+1) {
			if cell.key.Load() != key {
				cell.key.Store(key)
			}
			*s = Share{counts: c, bucket: b, cell: cell, key: key}
			return true
		}
	}
	return false
}

// Joined reports whether s has a cell, which its other methods need.
func (s *Share) Joined() bool { return s.cell != nil }

// Leave frees the cell, which must hold and await nothing.
func (s *Share) Leave() {
	s.cell.owner.Store(0)
	s.cell = nil
}

// Hold records the weight that this process holds.
func (s *Share) Hold(weight int) { s.cell.held.Store(int64(weight)) }

// Take holds weight more, if that is within limit and leaves enough for those who have
// waited longer in other processes. It returns what all then hold.
func (s *Share) Take(weight, limit int) (total int, ok bool) {
	own, since := s.cell.held.Load(), int64(math.MaxInt64)
	if s.waiting {
		since = s.cell.since.Load()
	}
	room := int64(limit) - own - int64(weight)
	for {
		others := s.survey(since)
		if others.held > room || others.wanted > room-others.held {
			return 0, false
		}
		s.cell.held.Store(own + int64(weight))
		if held := s.survey(0).held; held <= room {
			return int(held+own) + weight, true
		}
		s.cell.held.Store(own)
	}
}

// survey is the state of the other cells that have a key.
type survey struct {
	held   int64
	wanted int64 // by their first waiters
	first  int64 // the index of the one that has waited longest, if anything is wanted
}

// survey counts only the waiters that began before this time.
func (s *Share) survey(before int64) (sum survey) {
	earliest := before
	for i := range s.bucket.used.Load() {
		c := &s.bucket.cells[i]
		if c == s.cell || c.key.Load() != s.key {
			continue
		}
		sum.held += c.held.Load()
		wants, since := c.wants.Load(), c.since.Load()
		if wants == 0 || since >= before || s.counts.region.now()-c.seen.Load() > int64(staleAfter) {
			continue
		}
		sum.wanted += min(wants, math.MaxInt64-sum.wanted)
		if since < earliest {
			earliest, sum.first = since, i
		}
	}
	return sum
}

// Wait records this process's first waiter. Until StopWaiting, retry is called from another
// goroutine whenever Take may succeed, and now and then besides. It must call Wait again.
func (s *Share) Wait(weight int, since time.Time, retry func()) {
	r := s.counts.region
	if !s.waiting {
		s.waiting = true
		r.watch(s.cell, s.offsetOf(s.cell), retry)
	}
	s.cell.since.Store(int64(since.Sub(r.epoch)))
	s.cell.seen.Store(r.now())
	s.cell.wants.Store(int64(weight))
}

// StopWaiting records that nobody waits in this process.
func (s *Share) StopWaiting() {
	if s.waiting {
		s.waiting = false
		s.cell.wants.Store(0)
		s.counts.region.unwatch(s.offsetOf(s.cell))
	}
}

// WakeNext wakes the process that has waited longest, if there is room for its waiter. That wakes the next in turn.
func (s *Share) WakeNext(limit int) {
	others := s.survey(math.MaxInt64)
	if others.wanted == 0 {
		return
	}
	next, held := &s.bucket.cells[others.first], others.held+s.cell.held.Load()
	if s.waiting && s.cell.since.Load() < next.since.Load() {
		return // it would only defer to this one
	}
	if held == 0 || next.wants.Load() <= int64(limit)-held {
		s.counts.region.ring(next, s.offsetOf(next))
	}
}

// offsetOf returns where c is in the region, which names it in every process.
func (s *Share) offsetOf(c *cell) int64 {
	return s.counts.entry.offset + int64(uintptr(unsafe.Pointer(c))-uintptr(unsafe.Pointer(&s.counts.buckets[0])))
}
