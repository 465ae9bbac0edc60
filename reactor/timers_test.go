package reactor_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

// Stall reports are off, as their timer starts goroutines, which hides the fault.
func TestGoTimersFireBesideALoopThatNeverSleeps(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	rig.Real(t, func(r *rig.Rig) {
		w, slept, stuck := watch(r, reactor.NoStallReports), make(chan struct{}), make(chan struct{})
		r.Must(w.Post(func() {
			w.OnIdle(func() {})
			w.SetTimeout(10*time.Second, func() { close(stuck) }) // one of Go's might not fire either
		}))
		go func() {
			defer close(slept)
			for range 50 {
				time.Sleep(20 * time.Millisecond)
			}
		}()
		select {
		case <-slept:
		case <-stuck:
			r.Error("a goroutine's sleep never ended")
		}
	})
}
