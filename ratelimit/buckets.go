package ratelimit

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/rota/rota/internal/base/keyhash"
	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/metrics"
)

// buckets are one limiter's. They are in the service's shared memory if there is any, and otherwise on the heap.
type buckets struct {
	name  string
	size  int  // in buckets
	own   pace // what this release asks for
	meter *metrics.RateMeter

	remote *remote // nil if this instance counts alone

	mu    sync.Mutex // for making a place
	place atomic.Pointer[place]
}

type place struct {
	table
	secret keyhash.Secret
	area   *shm.Area // nil on the heap
}

func (s *buckets) init(name string, size int, own pace) error {
	s.name, s.size, s.own = strings.TrimSpace(name), size, own
	s.meter = metrics.RateNamed(s.name)
	s.meter.SetLimit(own.perSecond())
	shm.Want(s.name)
	if shm.Current() == nil {
		return nil // a primary gets its region later, and may never need the heap
	}
	_, err := s.open()
	return err
}

func (p pace) perSecond() float64 { return float64(time.Second) / float64(p.interval) }

// open returns where the buckets are now.
func (s *buckets) open() (*place, error) {
	region := shm.Current()
	if p := s.place.Load(); p != nil && (p.area != nil || region == nil) {
		return p, nil
	}
	return s.moveTo(region)
}

// moveTo makes the place in region, or on the heap if that is nil.
func (s *buckets) moveTo(region *shm.Region) (*place, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if region == nil {
		if s.place.Load() == nil {
			s.place.Store(&place{table: table{make([]bucket, s.size), time.Now()}, secret: keyhash.NewSecret()})
		}
		return s.place.Load(), nil
	}
	area, err := region.Open(shm.RatesKind, s.name, s.size*int(unsafe.Sizeof(bucket{})), s.own.settings())
	if err != nil {
		return nil, fmt.Errorf("ratelimit: sharing %q: %w", s.name, err)
	}
	s.place.Store(&place{table{shm.Slice[bucket](area), region.Epoch()}, region.Secret(), area})
	s.meter.Shared.Store(true)
	return s.place.Load(), nil
}

// take charges weight to b, which is in at, and then to key's bucket in the Store, if there is one.
func (s *buckets) take(c caller, at *place, b *bucket, key keyhash.Digest, weight int) error {
	p := s.own
	if at.area != nil {
		p = paceOf(at.area.Agree(p.settings()))
	}
	switch {
	case weight < 1:
		return fmt.Errorf("ratelimit: the weight is %d: it must be at least 1", weight)
	case int64(weight) > p.burst:
		return ErrTooHeavy
	}
	wait := at.take(b, p, weight)
	if wait == 0 && s.remote != nil {
		var err error
		if wait, err = s.remote.confirm(c, &at.table, b, key, p, weight); err != nil {
			return err
		}
	}
	if wait > 0 {
		s.meter.Refused.Add(1)
		return &ExceededError{RetryAfter: wait}
	}
	s.meter.Allowed.Add(1)
	return nil
}
