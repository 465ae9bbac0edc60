package shm

import (
	"sync/atomic"
	"time"
)

// Settings are a limit's numbers, which all members must agree on.
type Settings [2]int64

type sharedSettings struct {
	release atomic.Int64 // that set the values, or 0
	values  [2]atomic.Int64
	// leader is when its lease ends, in milliseconds, times maxMembers, plus its number.
	leader atomic.Int64
}

// Agree returns the settings in force. They become own when this process first calls it as one of a newer
// release that serves. So a reload that fails changes nothing, and nor does a worker's replacement.
func (a *Area) Agree(own Settings) Settings {
	s := &a.entry.settings
	if a.region.release() > s.release.Load() {
		a.publish(own, a.region.release())
	}
	if s.release.Load() == 0 {
		return own
	}
	return Settings{s.values[0].Load(), s.values[1].Load()}
}

func (r *Region) release() int64 { return r.header.members[r.self].release.Load() }

// publish does not wait for the locks, as it may be on a loop. The next call of Agree tries again.
func (a *Area) publish(own Settings, release int64) {
	r, s := a.region, &a.entry.settings
	if !r.mu.TryLock() {
		return
	}
	defer r.mu.Unlock()
	if r.lock(false) != nil {
		return
	}
	defer r.unlock()
	if release > s.release.Load() {
		s.store(own)
		s.release.Store(release)
	}
}

// Change replaces the settings until the next release. In a worker that does not serve yet, it takes effect
// once that does. In one that a newer release has replaced, it does nothing.
func (a *Area) Change(to Settings) {
	if first := a.asked.Swap(&to) == nil; first && a.region.self != 0 && a.region.release() == 0 {
		go a.changeOnceServing()
	}
	if a.region.self == 0 {
		a.publish(to, a.region.newest()) // or else the first use by a worker of that release would undo it
	}
	if a.isUpToDate() || a.region.self == 0 {
		a.Agree(to)
		a.entry.settings.store(to)
	}
}

// changeOnceServing cannot leave it to Agree, which another process may call first, and this one never.
// It replaces only the settings that the release came with, so a worker's replacement undoes no later Change.
func (a *Area) changeOnceServing() {
	r, s := a.region, &a.entry.settings
	for r.release() == 0 || r.release() > s.release.Load() {
		time.Sleep(startPoll)
		a.Agree(*a.asked.Load())
	}
	r.mu.Lock() // for opener
	defer r.mu.Unlock()
	if a.isUpToDate() {
		for i, v := range a.asked.Load() {
			s.values[i].CompareAndSwap(a.opener[i], v)
		}
	}
}

func (a *Area) isUpToDate() bool {
	return a.region.release() >= max(a.entry.settings.release.Load(), 1)
}

func (s *sharedSettings) store(values Settings) {
	for i, v := range values {
		s.values[i].Store(v)
	}
}

// Lead reports whether this process is the one that tunes the settings. It stays so while it calls again within lease.
func (a *Area) Lead(lease time.Duration) bool {
	r, leader := a.region, &a.entry.settings.leader
	now, was := time.Since(r.epoch), leader.Load()
	if was%maxMembers != int64(r.self) && was/maxMembers > now.Milliseconds() || !a.isUpToDate() {
		return false
	}
	if r.self == 0 && r.superseded() { // its Change would keep a new release from setting its own
		return false
	}
	return leader.CompareAndSwap(was, (now+lease).Milliseconds()*maxMembers+int64(r.self))
}
