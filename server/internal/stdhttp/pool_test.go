package stdhttp

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/rota/rota/internal/base/seam"
)

// Each test's bubble fails it if a job is stuck, or a goroutine is left.

func TestBlockedJobsHoldUpNoOtherAndFewGoroutinesAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool()
		defer p.close()
		for range 2 { // the second round begins with idle goroutines
			var begun sync.WaitGroup
			begun.Add(2 * keptIdle)
			for range 2 * keptIdle {
				p.run(seam.Func(func() { begun.Done(); begun.Wait() }))
			}
			begun.Wait()
			if synctest.Wait(); p.idle != keptIdle {
				t.Errorf("%d goroutines are idle, want %d", p.idle, keptIdle)
			}
		}
	})
}

func TestJobsRunAfterAGoexitAndAfterClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ran := newPool(), make(chan struct{})
		for range 2 {
			p.run(seam.Func(runtime.Goexit))
			p.run(seam.Func(func() { ran <- struct{}{} }))
			<-ran
			p.close()
		}
		if synctest.Wait(); p.idle != 0 {
			t.Errorf("%d goroutines are idle after close", p.idle)
		}
	})
}

func TestJobThatLeavesItsThreadLockedIsTheLastOnItsGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool()
		defer p.close()
		p.run(seam.Func(runtime.LockOSThread))
		if synctest.Wait(); p.idle != 0 {
			t.Errorf("%d goroutines are kept, want none", p.idle)
		}
	})
}
