package reactor_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"syscall"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func TestDialReachesAListenerByAnyName(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		at, path := w.serve(anyPort, echo).Addr().(*net.TCPAddr), w.socketPath()
		w.serve("unix:"+path, echo)
		for address, remote := range map[string]string{
			at.String(): at.String(), fmt.Sprint("localhost:", at.Port): at.String(), "Unix:" + path: path,
		} {
			replies := make(chan string, 1)
			c, err := w.dial(w.Context(), address, reactor.Funcs{Data: func(c *reactor.Conn, p []byte) {
				replies <- string(p) + c.RemoteAddr().String()
			}})
			w.Must(err)
			w.do(func() { put(c, []byte("@")) })
			if got := rig.Receive(w, replies); got != "@"+remote {
				w.Errorf("%s replied %q, want @%s", address, got, remote)
			}
		}
	})
}

func TestFailedDialArrivesInThePendingPhase(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		ln := w.serve(anyPort, echo)
		w.close(ln)
		for _, address := range []string{ln.Addr().String(), "nonsense"} {
			// Only timers and the pending phase lie between check and prepare.
			var marks []string
			failure := make(chan error, 1)
			w.do(func() {
				prepare := w.loop.OnPrepare(func() { marks = append(marks, "prepare") })
				check := w.loop.OnCheck(func() { marks = append(marks, "check") })
				w.loop.Dial(w.Context(), address, nil).OnSettled(func(_ *reactor.Conn, err error) {
					prepare.Stop()
					check.Stop()
					failure <- err
				})
			})
			err := rig.Receive(w, failure)
			if wantMention(w, err, address); address != "nonsense" && runtime.GOOS != "windows" {
				w.wantErr(err, syscall.ECONNREFUSED)
			}
			if len(marks) == 0 || marks[len(marks)-1] != "check" {
				w.Errorf("the failure of %s followed %v", address, marks)
			}
		}
	})
}

func TestCancelledDialFailsWithTheCause(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		ln, cause := w.serve(anyPort, echo), errors.New("changed my mind")
		ctx, cancel := context.WithCancelCause(w.Context())
		cancel(cause)
		_, err := w.dial(ctx, ln.Addr().String(), nil)
		w.wantErr(err, cause)
	})
}

func TestDialCancelledAfterItConnectedClosesTheSocket(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		other, opened, p := start(w.Rig, reactor.Config{}), make(chan struct{}), w.newProbe(echo)
		ln, err := other.tryListen(anyPort, func(*reactor.Conn) reactor.Handler { close(opened); return p.Funcs })
		w.Must(err)
		ctx, cancel := context.WithCancel(w.Context())
		defer cancel()
		failure := make(chan error, 1)
		w.do(func() {
			w.loop.Dial(ctx, ln.Addr().String(), nil).OnSettled(func(_ *reactor.Conn, err error) { failure <- err })
			<-opened
			cancel()
		})
		w.wantErr(rig.Receive(w, failure), context.Canceled)
		_ = rig.Receive(w, p.closed) // a FIN or a reset
	})
}

func TestContextOfASettledDialNoLongerMatters(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		ctx, cancel := context.WithCancel(w.Context())
		p := w.newProbe(reactor.Funcs{Data: func(c *reactor.Conn, _ []byte) { c.Close() }})
		c, err := w.dial(ctx, w.serve(anyPort, echo).Addr().String(), p.Funcs)
		cancel()
		w.Must(err)
		w.do(func() { put(c, []byte("x")) })
		if w.wantClosed(p, nil); w.received(p) != 1 {
			w.Error("no reply came")
		}
	})
}
