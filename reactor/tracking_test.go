package reactor_test

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/scheduler/looptest"
)

func newIdleLoop(r *rig.Rig) *reactor.Loop {
	loop, err := reactor.New(reactor.Config{Driver: reactor.Driver(r.Driver), Logger: r.Logger})
	r.Must(err)
	return loop
}

func TestConnectionsCallbacksRunAsItsResource(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		loop, paths := newIdleLoop(r), map[uint64]string{}
		tracker := loop.Track(scheduler.Hooks{
			Init:    func(res scheduler.Resource) { paths[res.ID] = paths[res.Trigger] + "/" + res.Kind },
			Destroy: func(res scheduler.Resource) { delete(paths, res.ID) },
		})
		var got []string
		note := func(event string) { got = append(got, event+" "+paths[tracker.Current()]) }
		looptest.Run(r, loop, func(task *scheduler.Task) error {
			ln, err := loop.Listen("127.0.0.1:0", func(*reactor.Conn) reactor.Handler {
				note("open")
				return reactor.Funcs{
					Data: func(*reactor.Conn, []byte) { note("data") },
					End:  func(c *reactor.Conn) { note("end"); c.Close() },
				}
			})
			if err != nil {
				return err
			}
			defer ln.Close()
			closed, settle := scheduler.NewFuture[int](loop.Loop)
			onClose := func(_ *reactor.Conn, err error) { note("close"); settle(0, err) }
			c, err := loop.Dial(task.Context(), ln.Addr().String(), reactor.Funcs{Close: onClose}).Await(task)
			if err != nil {
				return err
			}
			put(c, []byte("x"))
			c.Close()
			_, err = closed.Await(task)
			return err
		})
		const accepted = " /task/listener/connection"
		if want := []string{"open" + accepted, "data" + accepted, "end" + accepted, "close /task/dial/connection"}; !slices.Equal(got, want) {
			r.Errorf("got %q, want %q", got, want)
		}
		if len(paths) > 0 {
			r.Errorf("never destroyed: %v", paths)
		}
	})
}

func TestUnobservedDialIsReportedUnlessItsContextEnded(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		loop := newIdleLoop(r)
		expired, cancel := context.WithDeadline(context.Background(), time.Time{})
		defer cancel()
		loop.Dial(expired, "no address", nil)
		loop.DialTLS(expired, "no address", nil, nil)
		loop.Dial(context.Background(), "no address", nil)
		r.Must(loop.Run(context.Background()))
		if logged := r.Logged(); strings.Count(logged, "nobody observed") != 1 || strings.Contains(logged, "deadline") {
			r.Error("want one report, of the bad address")
		}
	})
}

func TestChildIsListedAndItsStatusIsNoLostFailure(t *testing.T) {
	shell, err := exec.LookPath("sh")
	if err != nil {
		t.Skip(err)
	}
	rig.Real(t, func(r *rig.Rig) {
		loop := newIdleLoop(r)
		tracker := loop.Track(scheduler.Hooks{})
		looptest.Run(r, loop, func(task *scheduler.Task) error {
			child, err := reactor.Spawn(task, exec.Command(shell, "-c", "read line"))
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(tracker.Alive(), func(res scheduler.Resource) bool { return res.Kind == "child" && res.Detail == shell }) {
				r.Errorf("no child in:\n%v", tracker)
			}
			if err := child.Stdin.End(task, nil); err != nil {
				return err
			}
			if child.Wait(task) == nil {
				r.Error("the child did not fail")
			}
			return nil
		})
	})
}
