package shm

import (
	"context"
	"time"
)

// startPoll is how often a worker that does not serve yet looks whether it does.
const startPoll = 5 * time.Millisecond

// Lock is a semaphore of one permit, which only a worker of the newest release that serves can take.
// One goroutine at a time may use it.
type Lock struct {
	counts *Counts
	share  Share
}

// OpenLock returns the lock that has this name in every member.
func (r *Region) OpenLock(name string) (*Lock, error) {
	counts, err := r.OpenCounts("rota/lock/"+name, 1, Settings{1})
	if err != nil {
		return nil, err
	}
	return &Lock{counts: counts}, nil
}

// Acquire blocks until this process holds the lock, or ctx ends. While able is false, it lets other processes go first.
func (l *Lock) Acquire(ctx context.Context, able func() bool) error {
	region, since, woken := l.counts.region, time.Now(), make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	defer l.share.StopWaiting()
	for ctx.Err() == nil {
		var poll <-chan time.Time
		switch {
		case region.release() == 0:
			poll = time.After(startPoll)
		case region.superseded() || !able() || !l.join():
			l.share.StopWaiting()
			poll = time.After(sweepEvery)
		default:
			l.share.Wait(1, since, wake) // before the try, or a release in between would wake nobody
			if _, ok := l.share.Take(1, 1); ok {
				if region.release() != 0 {
					return nil
				}
				l.Release() // the service has just begun to stop
				continue
			}
		}
		select {
		case <-woken:
		case <-poll:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (l *Lock) join() bool { return l.share.Joined() || l.share.Join(l.counts, 0) }

// Release gives up the lock, which this process must hold.
func (l *Lock) Release() {
	l.share.Hold(0)
	l.share.WakeNext(1)
}

// superseded reports whether a member of a newer release serves.
func (r *Region) superseded() bool { return r.newest() > r.release() }

// newest returns the highest release that serves.
func (r *Region) newest() (release int64) {
	for i := range r.header.members {
		release = max(release, r.header.members[i].release.Load())
	}
	return release
}
