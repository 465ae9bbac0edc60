package semaphore

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

const usualLatency = 100 * time.Millisecond

// wantLimit checks the mean limit of all guards together over some seconds of overload, against the dependency's slots.
func (l *openLoad) wantLimit(t *testing.T, what string, goodput float64) {
	t.Helper()
	turns := 1000 // of one slot
	if l.varies {
		turns *= 5 // each probe then finds another limit, so the mean must cover several
	}
	looks := max(50, turns/len(l.freeAt))
	var counts []*tally
	mean := 0.0
	for range looks {
		counts = append(counts, l.offer(3, l.latency))
		for _, guard := range l.guards {
			mean += float64(guard.Stats().Limit) / float64(looks)
		}
	}
	l.offer(3, l.patience) // so that those have ended, under the same load
	all := new(tally)
	for _, c := range counts {
		c.mu.Lock()
		all.sent, all.served, all.possible = all.sent+c.sent, all.served+c.served, all.possible+c.possible
		c.mu.Unlock()
	}
	t.Logf("%s: limit %.1f for %d slots, goodput %.3f", what, mean, len(l.freeAt), all.goodput())
	if slots := float64(len(l.freeAt)); mean > 2.5*slots+4 || all.goodput() < goodput {
		t.Errorf("%s: the limit is %.1f for %v slots, and goodput is %.3f", what, mean, slots, all.goodput())
	}
}

func TestLimitIsFoundFromAColdStart(t *testing.T) {
	inLoad(t, newDependency(20, usualLatency), Config{}, func(t *testing.T, l *openLoad) {
		during, after := l.offer(10, 5*time.Second), l.offer(0.5, 2*time.Second)
		l.want(t, "during", during, 0.9)
		l.want(t, "straight after", after, 0.98)
	})
}

func TestLimitIsFoundForAnyDependencyAndDoesNotCreep(t *testing.T) {
	for _, slots := range []int{1, 3, 20, 100} {
		for _, varies := range []bool{false, true} {
			t.Run(fmt.Sprint(slots, varies), func(t *testing.T) {
				d := newDependency(slots, usualLatency)
				d.varies = varies
				inLoad(t, d, Config{}, func(t *testing.T, l *openLoad) {
					l.patience = 2 * time.Second
					l.offer(2, time.Duration(max(400/slots, 5))*time.Second)
					for range 3 {
						l.wantLimit(t, "later", 0.75)
						l.offer(2, time.Duration(400/slots)*time.Second)
					}
					l.clients.Wait()
				})
			})
		}
	}
}

func TestLimitFollowsADependencyThatSlowsAndRecovers(t *testing.T) {
	inLoad(t, newDependency(20, usualLatency), Config{}, func(t *testing.T, l *openLoad) {
		l.offer(3, 3*time.Second)
		for _, c := range []struct {
			slots   int
			latency time.Duration
		}{
			{20, 3 * usualLatency}, {20, usualLatency}, {5, usualLatency}, {20, usualLatency}, {60, usualLatency},
			{20, usualLatency * 14 / 10}, {20, 2 * usualLatency}, {20, usualLatency / 5}, {20, usualLatency},
		} {
			l.become(c.slots, c.latency)
			l.offer(3, 4*time.Second)
			l.wantLimit(t, fmt.Sprint(c), 0.9)
		}
		l.clients.Wait()
	})
}

func TestDependencyThatSlowsButHasRoomCostsNoRefusal(t *testing.T) {
	inLoad(t, newDependency(500, usualLatency), Config{}, func(t *testing.T, l *openLoad) {
		l.patience = 3 * time.Second
		counts := []*tally{l.offer(0.04, 5*time.Second)}
		l.become(500, 4*usualLatency)
		counts = append(counts, l.offer(0.16, 20*time.Second)) // the same 200 calls a second
		for _, count := range counts {
			l.want(t, "all along", count, 1)
		}
	})
}

func TestLimitsOfSeveralInstancesDoNotOutbidEachOther(t *testing.T) {
	inLoad(t, newDependency(30, usualLatency), Config{}, func(t *testing.T, l *openLoad) {
		for range 7 {
			l.guards = append(l.guards, mustNew(t, Config{}))
			l.offer(2, 10*time.Second)
			l.want(t, "together", l.offer(2, 16*time.Second), 0.85)
		}
		l.clients.Wait()
	})
}

func TestLimitThatIsFoundRefusesNobodyAtNormalLoad(t *testing.T) {
	for _, slots := range []int{2, 20, 200} {
		for _, varies := range []bool{false, true} {
			d := newDependency(slots, usualLatency)
			d.varies = varies
			inLoad(t, d, Config{}, func(t *testing.T, l *openLoad) {
				l.patience = time.Minute
				l.want(t, "warming up", l.offer(0.3, 3*time.Second), 1)
				l.want(t, fmt.Sprint(slots, varies), l.offer(0.8, time.Duration(2000/slots)*time.Second), 1)
			})
		}
	}
}

func TestLimitThatIsFoundKeepsWithinMaxLimitAndLetsAHeavyCallGoAlone(t *testing.T) {
	inLoad(t, newDependency(100, usualLatency), Config{MaxLimit: 30}, func(t *testing.T, l *openLoad) {
		s := l.guards[0]
		heavy, err := s.TryAcquire(30)
		must(t, err)
		if _, err := s.TryAcquire(1); !errors.Is(err, ErrQueueFull) {
			t.Errorf("beside a heavy call: %v", err)
		}
		if _, err := s.TryAcquire(31); !errors.Is(err, ErrTooHeavy) {
			t.Errorf("above MaxLimit: %v", err)
		}
		heavy.Release()
		l.offer(1, 3*time.Second)
		if synctest.Wait(); s.Stats().Limit != 30 || s.SetLimit(5) == nil {
			t.Errorf("got %+v, or a limit could be set", s.Stats())
		}
		l.clients.Wait()
	})
}
