package coro

import (
	"runtime"
	"testing"

	"github.com/rota/rota/internal/base/seam"
)

func TestLockedFollowsNestedLocks(t *testing.T) {
	for i, step := range []func(){runtime.LockOSThread, runtime.LockOSThread, runtime.UnlockOSThread, runtime.UnlockOSThread} {
		step()
		if want := i < 3; Locked() != want || lockedByTrace() != want {
			t.Errorf("step %d: got %v, and by the trace %v", i, Locked(), lockedByTrace())
		}
	}
}

func TestBothSidesOfASwitchMayBeLocked(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var pool Pool
	defer pool.Close()
	var c *Coro
	c = pool.Get(seam.Func(func() {
		runtime.LockOSThread()
		runtime.LockOSThread()
		c.Yield()
		if !UnlockThread() || Locked() {
			t.Error("the body lost its lock, or kept it")
		}
	}))
	if pool.Resume(c) || !pool.Resume(c) || !Locked() {
		t.Error("the body did not yield once, or the caller lost its lock")
	}
}
