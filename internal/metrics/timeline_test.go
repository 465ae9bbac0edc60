package metrics

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestARequestCanEndWhileItsTaskWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loop LoopMeter
		var meter RequestMeter
		var line Timeline
		loop.Init(time.Now())
		line.Begin(&meter, &loop, 0)
		line.Offload(new(PoolMeter).Queue("call"))
		line.Wait("/late", Dependency, 0)
		time.Sleep(time.Second)
		loop.Wake(loop.Clock())
		line.End("/late", 503, loop.Clock())
		if got := meter.Read(loop.Clock())["/late"]; len(got.Waiting) != 0 || got.Latency[503].Sum != 1 || got.Spent["queue"] != 1 {
			t.Errorf("got %+v; want one second in the queue, and nobody waiting", got)
		}

		time.Sleep(time.Second)
		line.Resume(Running, loop.Clock())
		line.Offload(nil)
		line.Begin(&meter, &loop, loop.Clock())
		line.Wait("/next", Dependency, loop.Clock())
		if got := meter.Read(loop.Clock()); got["/next"].Waiting["dependency"].Count != 1 || got["/late"].Latency[503].Sum != 1 {
			t.Errorf("the next request gave %+v", got)
		}
	})
}
