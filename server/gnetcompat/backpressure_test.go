package gnetcompat_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/gnetcompat"
)

// plenty is more than the simulated network and a connection's output hold together.
var plenty = func() string {
	var text strings.Builder
	for i := 0; text.Len() < 1<<20; i++ {
		fmt.Fprint(&text, i, " ")
	}
	return text.String()
}()

// echoByWakes takes a little in each OnTraffic.
func echoByWakes(c gnet.Conn) gnet.Action {
	p, _ := c.Next(min(c.InboundBuffered(), 4<<10))
	if _, _ = c.Write(p); c.InboundBuffered() > 0 {
		_ = c.Wake(nil)
	}
	return gnet.None
}

func eachEcho(t *testing.T, test func(*testing.T, hooks)) {
	for name, traffic := range map[string]func(gnet.Conn) gnet.Action{"Write": echo, "AsyncWrite": asyncEcho, "Wake": echoByWakes} {
		t.Run(name, func(t *testing.T) { test(t, hooks{traffic: traffic}) })
	}
}

func TestClientThatNeverReadsIsHeldBack(t *testing.T) {
	eachEcho(t, func(t *testing.T, h hooks) {
		virtual(t, func(r *rig.Rig) {
			c := serve(r, gnetcompat.Config{}, h).dial()
			poured := c.pour(plenty)
			synctest.Wait()
			expectEqual(r, len(poured), 0)
			if held := onLoop(r, c.conn, func() int { return c.conn.InboundBuffered() + c.conn.OutboundBuffered() }); held == 0 || held > 256<<10 {
				r.Fatalf("the server holds %d bytes", held)
			}
			c.expectLast(plenty)
		})
	})
}

func TestClientThatHalfClosesGetsItsWholeEcho(t *testing.T) {
	eachEcho(t, func(t *testing.T, h hooks) {
		rig.Each(t, func(r *rig.Rig) {
			c := serve(r, gnetcompat.Config{MaxInbound: 8 << 10}, h).dial()
			r.Must(c.conn.SetWriteBuffer(64 << 10))
			poured := c.pour(plenty)
			c.expectLast(plenty)
			r.Must(rig.Receive(r, poured))
		})
	})
}

func TestInputWaitsForACrowdedQueue(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{MaxQueued: 1 << 10}, hooks{traffic: asyncEcho})
		clients, text := []client{s.dial(), s.dial(), s.dial(), s.dial()}, plenty[:4<<10]
		resume := stall(r, clients[0].conn)
		for _, c := range clients {
			c.send(text)
		}
		synctest.Wait()
		resume()
		for _, c := range clients {
			c.expect(text)
		}
	})
}

// stall blocks c's loop until resume is called.
func stall(r *rig.Rig, c gnet.Conn) (resume func()) {
	gate := make(chan struct{})
	r.Must(c.AsyncWrite(nil, func(gnet.Conn, error) error {
		gate <- struct{}{}
		<-gate
		return nil
	}))
	rig.Receive(r, gate)
	return func() { close(gate) }
}

func TestFullQueueRefusesAllButClose(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		c := serve(r, gnetcompat.Config{MaxQueued: 1 << 10}, hooks{}).dial()
		resume, refused := stall(r, c.conn), make(chan error, 2)
		accepted := c.conn.AsyncWrite([]byte(plenty[:2<<10]), nil)
		write, wake := c.conn.AsyncWrite([]byte("more"), report(refused)), c.conn.Wake(report(refused))
		closed := c.conn.Close()
		resume()
		r.Must(errors.Join(accepted, closed))
		expectIs(r, write, scheduler.ErrQueueFull)
		expectIs(r, wake, scheduler.ErrQueueFull)
		c.expectLast(plenty[:2<<10])
		expectEqual(r, len(refused), 0)
	})
}

func TestAsyncWritesCallbackWaitsForRoom(t *testing.T) {
	endings := map[string]struct {
		end  func(client)
		want error
	}{
		"the client reads":  {func(c client) { c.expect(plenty + "!") }, nil},
		"the server closes": {func(c client) { c.r.Must(c.conn.Close()); c.expectLast(plenty + "!") }, nil},
		"the client resets": {func(c client) { c.r.Reset(c.Client) }, net.ErrClosed},
	}
	for name, ending := range endings {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(r *rig.Rig) {
				c, results := serve(r, gnetcompat.Config{}, hooks{}).dial(), make(chan error, 4)
				r.Must(c.conn.AsyncWrite([]byte(plenty), report(results)))
				r.Must(c.conn.AsyncWrite([]byte("!"), report(results)))
				synctest.Wait()
				expectEqual(r, len(results), 0)
				ending.end(c)
				synctest.Wait()
				expectEqual(r, len(results), 2)
				expectIs(r, <-results, ending.want)
				expectIs(r, <-results, ending.want)
			})
		})
	}
}

func TestProducerThatNeverWaitsIsAborted(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{}, hooks{})
		c, piece := s.dial(), []byte(plenty)
		expectIs(r, onLoop(r, c.conn, func() (err error) {
			for i := 0; i < 32 && err == nil; i++ {
				_, err = c.conn.Write(piece)
			}
			return err
		}), backpressure.ErrOverflow)
		s.expectReason(backpressure.ErrOverflow)
	})
}

func TestOutputLostAfterOnCloseIsLogged(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{}, hooks{})
		c := s.dial()
		r.Must(errors.Join(c.conn.SetWriteDeadline(time.Now().Add(time.Second)), c.conn.AsyncWrite([]byte(plenty), nil), c.conn.Close()))
		s.expectReason(nil)
		r.AwaitLog("output was lost")
		r.AwaitLog(os.ErrDeadlineExceeded.Error())
	})
}

func TestUnconsumedInputHasALimit(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{MaxInbound: 100}, hooks{})
		c := s.dial()
		c.send(plenty[:100])
		r.Eventually("it is kept", func() bool { return onLoop(r, c.conn, c.conn.InboundBuffered) == 100 })
		expectEqual(r, len(s.reasons), 0)
		c.send("!")
		s.expectReason(server.ErrFrameTooLarge)
		c.expectLast("")
	})
}

func TestUnconsumedInputCountsInTheMemoryBudget(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		budget.SetLimit(1 << 20)
		defer budget.SetLimit(0)
		s, message := serve(r, gnetcompat.Config{}, protocol), frame(plenty[:100<<10])
		c := s.greeted()
		c.send(message[:90<<10])
		synctest.Wait()
		if used := budget.Used(); used < 90<<10 {
			r.Fatalf("the budget counts %d bytes", used)
		}
		c.send(message[90<<10:])
		c.expect(message)
		synctest.Wait()
		expectEqual(r, budget.Used(), 0)

		c.pour(frame(plenty + plenty))
		s.expectReason(backpressure.ErrMemoryBudget)
		synctest.Wait()
		expectEqual(r, budget.Used(), 0)
	})
}
