package stall

import (
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rota/rota/internal/metrics"
)

func TestSuspensionCountsLittleTowardsADeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var meter metrics.LoopMeter
		meter.Init(time.Now())
		meter.Wake(0)
		w := New(&meter, func() {}, 0, slog.New(slog.DiscardHandler))
		w.OnDeadlock(10*time.Second, func(*Deadlock) {})
		w.checkForDeadlock()
		time.Sleep(time.Hour)
		w.checkForDeadlock()
		if w.locks.waited != 2*time.Second {
			t.Errorf("an hour without a look counted as %v", w.locks.waited)
		}
	})
}

func TestBlockProfileIsLeftAsTheProgramHadIt(t *testing.T) {
	recording := func() bool {
		before := blockEvents()
		for range 3 + runtime.GOMAXPROCS(0) {
			done := make(chan struct{})
			time.AfterFunc(time.Millisecond, func() { close(done) })
			<-done
		}
		return blockEvents() > before
	}
	blockProfile.events = blockEvents() // for a second run of this test
	l := openWaitLog(nil)
	during := recording()
	l.close()
	if after := recording(); !during || after {
		t.Errorf("it was on during the wait: %v, and after it: %v", during, after)
	}

	runtime.SetBlockProfileRate(1)
	defer runtime.SetBlockProfileRate(0)
	recording()
	openWaitLog(nil).close()
	if !recording() {
		t.Error("the program's profile was turned off")
	}
}
