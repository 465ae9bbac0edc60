package gopool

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
		c := New()
		defer c.Disband()
		for range 2 { // the second round begins with idle goroutines
			var begun sync.WaitGroup
			begun.Add(2 * keptIdle)
			for range 2 * keptIdle {
				c.Go(seam.Func(func() { begun.Done(); begun.Wait() }))
			}
			begun.Wait()
			if synctest.Wait(); c.idle != keptIdle {
				t.Errorf("%d goroutines are idle, want %d", c.idle, keptIdle)
			}
		}
	})
}

func TestJobsRunAfterAGoexitAndAfterDisband(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ran := New(), make(chan struct{})
		for range 2 {
			c.Go(seam.Func(runtime.Goexit))
			c.Go(seam.Func(func() { ran <- struct{}{} }))
			<-ran
			c.Disband()
		}
		if synctest.Wait(); c.idle != 0 {
			t.Errorf("%d goroutines are idle after Disband", c.idle)
		}
	})
}
