package reactor_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// withUDP runs test as a task, with a socket that listens and one that is dialled to it.
func (w *world) withUDP(test func(t *scheduler.Task, far, near *reactor.UDPConn) error) {
	w.Helper()
	w.Must(rig.Receive(w, w.task(func(t *scheduler.Task) error {
		far, err := w.loop.ListenUDP("127.0.0.1:0")
		if err != nil {
			return err
		}
		defer far.Close()
		near, err := w.loop.DialUDP(t, far.LocalAddr().String())
		if err != nil {
			return err
		}
		defer near.Close()
		return test(t, far, near)
	})))
}

func wantDatagram(t *scheduler.Task, c *reactor.UDPConn, want string) error {
	got, err := c.Read(t, rig.Patience)
	if err != nil || string(got) != want {
		return fmt.Errorf("got %q and %v, want %q", got, err, want) //nolint:errorlint // it may be nil
	}
	return nil
}

func wantError(got, want error) error {
	if !errors.Is(got, want) {
		return fmt.Errorf("got %v, want %w", got, want) //nolint:errorlint // it may be nil
	}
	return nil
}

func TestUDPRequestAndReply(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		w.withUDP(func(t *scheduler.Task, far, near *reactor.UDPConn) error {
			if near.WriteTo(nil, far.LocalAddr()) == nil || far.Write(nil) == nil {
				return errors.New("the wrong kind of write was taken")
			}
			if err := errors.Join(near.Write([]byte("query")), near.Write(nil)); err != nil {
				return err
			}
			query, from, err := far.ReadFrom(t, rig.Patience)
			if err != nil || string(query) != "query" || from.Port() != near.LocalAddr().Port() {
				return errors.Join(fmt.Errorf("got %q from %v", query, from), err)
			}
			return errors.Join(wantDatagram(t, far, ""), far.WriteTo([]byte("reply"), from), wantDatagram(t, near, "reply"))
		})
	})
}

func TestUDPDatagramsWaitForALateReader(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		w.withUDP(func(t *scheduler.Task, far, near *reactor.UDPConn) (err error) {
			const n = 150
			for i := range n {
				err = errors.Join(err, near.Write([]byte(strconv.Itoa(i))))
			}
			err = errors.Join(err, t.Sleep(brief))
			for i := 0; i < n/2 && err == nil; i++ {
				err = wantDatagram(t, far, strconv.Itoa(i))
			}
			next := n / 2
			all, settle := scheduler.NewFuture[int](t.Loop())
			far.OnDatagram(func(data []byte, _ netip.AddrPort, err error) {
				if string(data) != strconv.Itoa(next) {
					w.Errorf("got %q and %v, want %d", data, err, next)
				}
				if next++; next == n {
					settle(n, nil)
				}
			})
			_, awaitErr := all.Await(t)
			return errors.Join(err, awaitErr)
		})
	})
}

func TestUDPReadSurvivesATimeoutAndCancellationButNotClose(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		w.withUDP(func(t *scheduler.Task, far, near *reactor.UDPConn) error {
			read := func() error {
				_, err := far.Read(t, 0)
				return err
			}
			_, timedOut := far.Read(t, time.Millisecond)
			ctx, cancel := context.WithCancel(t.Context())
			w.loop.SetTimeout(time.Millisecond, cancel)
			cancelled := t.With(ctx, read)
			later := errors.Join(near.Write([]byte("late")), wantDatagram(t, far, "late"))
			go far.Close()
			return errors.Join(wantError(timedOut, os.ErrDeadlineExceeded), wantError(cancelled, context.Canceled), later,
				wantError(read(), reactor.ErrClosed), wantError(far.WriteTo(nil, far.LocalAddr()), reactor.ErrClosed))
		})
	})
}

func TestUDPClosedPortReachesTheReader(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		w.withUDP(func(t *scheduler.Task, _, near *reactor.UDPConn) error {
			// The kernel refuses a stranger at a dialled socket's port, which nobody else can take meanwhile.
			stranger, err := w.loop.DialUDP(t, fmt.Sprint("127.0.0.1:", near.LocalAddr().Port()))
			if err != nil {
				return err
			}
			defer stranger.Close()
			for _, burst := range []string{"a", "ab", "abc"} {
				for i := range burst {
					err = errors.Join(err, stranger.Write([]byte(burst[i:])))
				}
				_, refused := stranger.Read(t, rig.Patience)
				err = errors.Join(err, wantError(refused, syscall.ECONNREFUSED))
			}
			told, settle := scheduler.NewFuture[int](t.Loop())
			stranger.OnDatagram(func(_ []byte, _ netip.AddrPort, err error) {
				stranger.Close()
				settle(0, wantError(err, syscall.ECONNREFUSED))
			})
			err = errors.Join(err, stranger.Write(nil))
			_, toldErr := told.Await(t)
			return errors.Join(err, toldErr)
		})
	})
}

func TestUDPWriteThenCloseStillSends(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		w.withUDP(func(t *scheduler.Task, far, near *reactor.UDPConn) error {
			err := errors.Join(near.Write([]byte("a")), near.Write([]byte("bc")))
			near.Close()
			return errors.Join(err, wantDatagram(t, far, "a"), wantDatagram(t, far, "bc"))
		})
	})
}

func TestUDPSendQueueIsBounded(t *testing.T) {
	// This network takes part of each batch, and the rest only in the next turn.
	rig.Simulate(t, rig.Seed(t), sim.Faults{Short: 1}, func(r *rig.Rig) {
		start(r, reactor.Config{}).withUDP(func(t *scheduler.Task, far, near *reactor.UDPConn) (err error) {
			dropped := func() int64 { return metrics.UDPSockets()[metrics.LoopSockets].Dropped["send_queue_full"] }
			before, taken := dropped(), 0
			for ; err == nil && taken < 1e5; taken++ {
				err = near.Write([]byte(strconv.Itoa(taken)))
			}
			if err = wantError(err, scheduler.ErrQueueFull); err == nil && dropped() != before+1 {
				err = errors.New("the drop was not counted")
			}
			for i := 0; i < 1000 && err == nil; i++ {
				err = wantDatagram(t, far, strconv.Itoa(i))
			}
			return err
		})
	})
}

func TestUDPDialTakesNamesAndRefusesBadAddresses(t *testing.T) {
	onSockets(t, func(w *world) {
		w.withUDP(func(t *scheduler.Task, far, _ *reactor.UDPConn) error {
			for _, bad := range []string{"127.0.0.1:0", "unix:/tmp/x", "systemd:dns", "127.0.0.1"} {
				if _, err := w.loop.DialUDP(t, bad); err == nil {
					w.Errorf("%s was dialled", bad)
				}
			}
			named, err := w.loop.DialUDP(t, net.JoinHostPort("localhost", fmt.Sprint(far.LocalAddr().Port())))
			if err != nil {
				return err
			}
			defer named.Close()
			return errors.Join(named.Write([]byte("hello")), wantDatagram(t, far, "hello"))
		})
	})
}

func TestUDPSocketsCloseWithTheirLoop(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		var c *reactor.UDPConn
		read := w.task(func(t *scheduler.Task) (err error) {
			if c, err = w.loop.ListenUDP("127.0.0.1:0"); err == nil {
				_, err = c.Read(t, 0)
			}
			return err
		})
		w.settle()
		w.stop()
		w.wantErr(rig.Receive(w, read), context.Canceled)
		w.wantErr(c.WriteTo(nil, c.LocalAddr()), reactor.ErrClosed)
	})
}
