package scheduler

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"
)

const step = 50 * time.Microsecond

// compute is a sliced job that takes this long in all.
func compute(t *Task, total time.Duration) error {
	return Each(t, make([]struct{}, total/step), func(struct{}) error {
		time.Sleep(step)
		return nil
	})
}

// longestTurn watches the time between polls.
func (r *rig) longestTurn() *time.Duration {
	var longest time.Duration
	last := time.Now()
	r.hookPoller().dispatch = func() { longest, last = max(longest, time.Since(last)), time.Now() }
	return &longest
}

func TestAllJobsShareOneBudget(t *testing.T) {
	for _, jobs := range []int{1, 8, 64} {
		onLoop(t, func(r *rig) {
			longest := r.longestTurn()
			for range jobs {
				r.spawn(r.t.Context(), func(task *Task) { r.expectErr(compute(task, 5*ms), nil) })
			}
			r.run()
			if *longest < 500*time.Microsecond || *longest > 700*time.Microsecond {
				t.Errorf("with %d jobs, I/O waited %v; want about the budget of 0.5 ms", jobs, *longest)
			}
			if took, want := time.Since(r.epoch), time.Duration(jobs)*5*ms; took != want {
				t.Errorf("%d jobs took %v, want %v", jobs, took, want)
			}
		})
	}
}

func TestJobsTakeTurns(t *testing.T) {
	onLoopWith(t, Config{SliceBudget: 2 * ms}, func(r *rig) {
		for _, name := range []string{"a", "b", "c"} {
			r.spawn(r.t.Context(), func(task *Task) {
				r.expectErr(Each(task, []int{1, 2, 3}, func(i int) error {
					r.note(fmt.Sprint(name, i))
					time.Sleep(2 * ms)
					return nil
				}), nil)
			})
		}
		r.expect("a1 b1 a2 c1 b2 a3 c2 b3 c3")
	})
}

func TestShortJobDoesNotWaitForARoundOfLongOnes(t *testing.T) {
	onLoop(t, func(r *rig) {
		for range 64 {
			r.spawn(r.t.Context(), func(task *Task) { r.expectErr(compute(task, 5*ms), nil) })
		}
		r.spawn(r.t.Context(), func(task *Task) {
			r.expectErr(task.Sleep(100*ms), nil)
			start := time.Now()
			if r.expectErr(compute(task, 2*step), nil); time.Since(start) > ms {
				t.Errorf("a short job took %v", time.Since(start))
			}
		})
		r.run()
	})
}

func TestSlicesGetAFifthOfASaturatedLoop(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.hookPoller().dispatch = func() { time.Sleep(20 * ms) }
		r.spawn(r.t.Context(), func(task *Task) {
			r.expectErr(compute(task, 200*ms), nil)
			if took := time.Since(r.epoch); took < 950*ms || took > 1100*ms {
				t.Errorf("200 ms of work took %v, want about a second", took)
			}
		})
		r.run()
	})
}

func TestCancelledJobStops(t *testing.T) {
	jobs := map[string]func(*Task, func() error) error{
		"by time": func(t *Task, fn func() error) error {
			return Each(t, make([]int, 1e6), func(int) error { return fn() })
		},
		"by count": func(t *Task, fn func() error) error {
			return EachByCount(t, slices.Values(make([]int, 1e6)), 5, func(int) error { return fn() })
		},
		"callback": func(t *Task, fn func() error) error {
			repeated := Repeat(t.Context(), t.Loop(), func() (bool, error) { return true, fn() })
			_, err := repeated.Await(t)
			return err
		},
	}
	for name, job := range jobs {
		onLoop(t, func(r *rig) {
			ctx, cancel := context.WithCancelCause(r.t.Context())
			r.SetTimeout(3*ms, func() { cancel(errBoom) })
			r.spawn(ctx, func(task *Task) {
				r.expectErr(job(task, func() error { time.Sleep(step); return nil }), context.Canceled, errBoom)
			})
			if r.run(); time.Since(r.epoch) > 5*ms {
				t.Errorf("%s: the job ran until %v", name, time.Since(r.epoch))
			}
		})
	}
}

func TestJobStopsAtItsFirstError(t *testing.T) {
	onLoop(t, func(r *rig) {
		failAtTwo := func(i int) error {
			if r.note(i); i == 2 {
				return errBoom
			}
			return nil
		}
		r.spawn(r.t.Context(), func(task *Task) {
			r.expectErr(Each(task, []int{1, 2, 3}, failAtTwo), errBoom)
			r.expectErr(EachByCount(task, slices.Values([]int{1, 2, 3}), 1, failAtTwo), errBoom)
			i := 0
			_, err := Repeat(r.t.Context(), r.Loop, func() (bool, error) { i++; return true, failAtTwo(i) }).Await(task)
			r.expectErr(err, errBoom)
			r.note(EachByCount(task, slices.Values([]int{1}), 0, failAtTwo) != nil)
		})
		r.expect("1 2 1 2 1 2 true")
	})
}

func TestSlicesByCountHaveAPollBetweenThem(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.hookPoller().dispatch = func() {
			if n := len(r.trace); n > 0 && r.trace[n-1] != "|" {
				r.note("|")
			}
		}
		r.spawn(r.t.Context(), func(task *Task) {
			r.expectErr(EachByCount(task, slices.Values([]int{1, 2, 3, 4, 5}), 2, func(i int) error { r.note(i); return nil }), nil)
		})
		r.expect("1 2 | 3 4 | 5")
	})
}

func BenchmarkCheckpoint(b *testing.B) {
	l, err := New(Config{})
	if err != nil {
		b.Fatal(err)
	}
	Go(b.Context(), l, func(t *Task) (_ int, err error) {
		for b.Loop() && err == nil {
			err = t.Checkpoint()
		}
		return 0, err
	})
	if err := l.Run(b.Context()); err != nil {
		b.Fatal(err)
	}
}
