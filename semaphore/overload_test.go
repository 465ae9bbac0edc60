package semaphore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rota/rota/scheduler"
)

func TestOverloadCostsRefusalsAndNotGoodput(t *testing.T) {
	for multiple, goodput := range map[float64]float64{1.2: 0.85, 3: 0.95, 10: 0.99} {
		t.Run(fmt.Sprint(multiple), func(t *testing.T) {
			inLoad(t, newDependency(20, 100*time.Millisecond), Config{Limit: 20}, func(t *testing.T, l *openLoad) {
				during, after := l.offer(multiple, 15*time.Second), l.offer(0.5, 2*time.Second)
				l.want(t, "during", during, goodput)
				l.want(t, "straight after", after, 0.98)
			})
		})
	}
}

func TestHoldersThatStopWhenTheirClientsLeaveCountAsLosses(t *testing.T) {
	inLoad(t, newDependency(20, 100*time.Millisecond), Config{Limit: 20}, func(t *testing.T, l *openLoad) {
		l.work = func(ctx context.Context) {
			select {
			case <-ctx.Done():
			case <-time.After(l.latency):
			}
		}
		l.want(t, "at three times", l.offer(3, 15*time.Second), 0.95)
	})
}

func TestTasksThatAreCancelledWhileTheyHoldCountAsLosses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, loops, served := mustNew(t, Config{Limit: 20}), startLoops(t, 1), 0
		for range 6000 { // three times the capacity, for 10 s
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			spawn(t, ctx, loops.all[0], func(task *scheduler.Task) {
				defer cancel()
				permit, err := s.Acquire(task, 1)
				defer permit.Release()
				if err == nil && task.Sleep(100*time.Millisecond) == nil {
					served++
				}
			})
			time.Sleep(time.Second / 600)
		}
		if loops.stop(); served < 1850 {
			t.Errorf("%d of a possible 2,000 were served", served)
		}
	})
}

func TestShortWaitsFitImpatientClientsAndLongCalls(t *testing.T) {
	inLoad(t, newDependency(4, 10*time.Millisecond), Config{Limit: 4}, func(t *testing.T, l *openLoad) {
		l.patience = 60 * time.Millisecond
		l.want(t, "impatient clients", l.offer(5, 5*time.Second), 0.93)
	})
	inLoad(t, newDependency(4, 5*time.Second), Config{Limit: 4}, func(t *testing.T, l *openLoad) {
		l.patience = 12 * time.Second
		l.want(t, "long calls", l.offer(2, 20*time.Minute), 0.9)
	})
}

func TestFullWaitsAreNeverCutShort(t *testing.T) {
	inLoad(t, newDependency(20, 100*time.Millisecond), Config{Limit: 20, FullWaits: true}, func(t *testing.T, l *openLoad) {
		l.offer(10, 2*time.Second)
		if got := l.guards[0].Stats().Waiting; got < 1000 {
			t.Errorf("%d wait", got)
		}
		l.clients.Wait()
	})
}

func TestWaitThatIsCutShortIsATimeout(t *testing.T) {
	inLoad(t, newDependency(20, 100*time.Millisecond), Config{Limit: 20}, func(t *testing.T, l *openLoad) {
		l.offer(10, time.Second)
		l.clients.Go(func() {
			began := time.Now()
			if _, err := l.guards[0].AcquireBlocking(t.Context(), 20); !errors.Is(err, ErrTimeout) || time.Since(began) > 2*maxShortWait {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
		})
		l.offer(10, time.Second)
		l.clients.Wait()
	})
}

func TestBatchThatDrainsInTimeIsServedWholeAndInOrder(t *testing.T) {
	const limit, queue = 20, 1024
	for name, c := range map[string]struct {
		size, leavers int
		before        func(*openLoad)
		beside        float64
	}{
		"alone":                {size: 1000},
		"beside steady calls":  {size: 800, beside: 0.5},
		"with some that leave": {size: 800, leavers: 80, beside: 0.5},
		"too large":            {size: 1500, leavers: 80},
		"after an overload": {size: 1000, before: func(l *openLoad) {
			l.offer(10, 2*time.Second)
			l.clients.Wait()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inLoad(t, newDependency(limit, 100*time.Millisecond), Config{Limit: limit}, func(t *testing.T, l *openLoad) {
				if c.before != nil {
					c.before(l)
				}
				l.patience = time.Minute
				var batch sync.WaitGroup
				grantedAt := make([]time.Time, c.size)
				for i := range c.size {
					leaves := i >= 700 && i < 700+c.leavers
					batch.Go(func() {
						ctx := t.Context()
						if leaves {
							var cancel func()
							ctx, cancel = context.WithTimeout(ctx, time.Duration(i-699)*30*time.Millisecond)
							defer cancel()
						}
						ctx, endWait := context.WithTimeout(ctx, time.Minute)
						permit, err := l.guards[0].AcquireBlocking(ctx, 1)
						endWait() // which is no sign of a client that left
						if err == nil {
							grantedAt[i] = time.Now()
							l.call()
							permit.Release()
						} else if !leaves && i < limit+queue {
							t.Errorf("call %d: %v", i, err)
						}
					})
					synctest.Wait()
				}
				if c.beside > 0 {
					l.want(t, "the steady calls", l.offer(c.beside, 5*time.Second), 1)
				}
				batch.Wait()
				if !slices.IsSortedFunc(slices.DeleteFunc(grantedAt, time.Time.IsZero), time.Time.Compare) {
					t.Error("they were served out of order")
				}
			})
		})
	}
}
