package server_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// useBudget also checks that nothing is left counted once the tests' servers have stopped.
func useBudget(t *testing.T, bytes int64) {
	if err := backpressure.SetMemoryBudget(bytes); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if used, _ := backpressure.MemoryUse(); backpressure.SetMemoryBudget(0) != nil || used != 0 {
			t.Errorf("%d bytes are still counted", used)
		}
	})
}

func wantWithinBudget(r *rig.Rig) {
	r.Helper()
	if used, limit := backpressure.MemoryUse(); used > limit {
		r.Errorf("%d bytes are held, with a budget of %d", used, limit)
	}
}

func endless(w *server.Response, _ *server.Request) (err error) {
	_, err = w.WriteString(httpPayload()[:10_000]) // so that no write ends just where the peer's window does
	for err == nil {
		_, err = w.WriteString(httpPayload())
	}
	return err
}

func TestClientsThatNeverReadAreEvictedAndOthersServed(t *testing.T) {
	useBudget(t, 1<<20)
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/", endless)
		steady := s.dial(httpHead("GET /")).head().Body
		var stalled []*httpWire
		for range 200 {
			stalled = append(stalled, s.dial(httpHead("GET /")))
			time.Sleep(50 * time.Millisecond)
			wantWithinBudget(s.Rig)
			_, err := io.CopyN(io.Discard, steady, 64<<10)
			s.Must(err)
		}
		s.dial("").wantAlive()
		s.AwaitLog("memory budget")
		for i, wantEvicted := range map[int]bool{0: true, len(stalled) - 1: false} {
			_, err := io.CopyN(io.Discard, stalled[i], 1<<20)
			s.equal(fmt.Sprint("evicted client ", i), err != nil, wantEvicted)
		}
	})
}

func TestTightBudgetMakesProducersSparing(t *testing.T) {
	useBudget(t, 4<<20)
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/", endless)
		for range 100 { // at their watermarks, they would need over 6 MiB
			s.dial(httpHead("GET /"))
			time.Sleep(50 * time.Millisecond)
		}
		wantWithinBudget(s.Rig)
		s.equal("the log", s.Logged(), "")
	})
}

func TestBurstOfLargeBodiesIsReadInTurn(t *testing.T) {
	useBudget(t, 8<<20)
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			body, err := r.ReadBody()
			if wantWithinBudget(s.Rig); err != nil {
				return err
			}
			return w.Text(200, fmt.Sprint(string(body) == httpPayload()))
		})
		var clients sync.WaitGroup
		request := httpPost("/", httpPayload())
		for range 16 {
			c := s.dial("")
			clients.Go(func() { c.send(request).want(200, "true") })
		}
		clients.Wait()
	})
}

func prefixed(size int) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(size))) + httpPayload()[:size]
}

func TestBurstOfLargeFramesIsReadInTurn(t *testing.T) {
	useBudget(t, 8<<20)
	rig.Each(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.LengthPrefixed{Width: 4}, Frame: func(c *tcpConn, frame []byte) error {
			wantWithinBudget(r)
			_, err := c.Write(fmt.Append(nil, strings.HasPrefix(httpPayload(), string(frame))))
			return err
		}})
		var clients sync.WaitGroup
		for range 16 {
			c := s.dial()
			clients.Go(func() {
				c.send(prefixed(700 << 10))
				c.expect("true")
			})
		}
		clients.Wait()
	})
}

func TestPartsOfMessagesOnEveryConnectionAreNoDeadlock(t *testing.T) {
	useBudget(t, 2<<20)
	tcpVirtual(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.LengthPrefixed{Width: 4}, Frame: tcpEcho})
		var clients sync.WaitGroup
		dial := func() tcpClient {
			c := s.dial()
			r.Must(c.SetDeadline(time.Now().Add(4 * time.Minute))) // each client ahead has its time to stall
			return c
		}
		for range 30 {
			c := dial()
			clients.Go(func() {
				if _, err := io.WriteString(c, prefixed(200 << 10)[:199<<10]); errors.Is(err, os.ErrDeadlineExceeded) {
					r.Error("a client was never read")
				}
			})
		}
		clients.Wait()
		s.expectReason(backpressure.ErrMemoryBudget)
		wantWithinBudget(r)
		s.dial().roundTrip(prefixed(10))
		dial().roundTrip(prefixed(200 << 10))
	})
}

func TestBodiesWaitForSlowHandlersAndAreThenRefusedNotReset(t *testing.T) {
	useBudget(t, 8<<20)
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(_ *server.Response, r *server.Request) error {
			if _, err := r.ReadBody(); err != nil {
				return err
			}
			wantWithinBudget(s.Rig)
			return r.Task().Sleep(8 * time.Second)
		})
		statuses, request := make(chan int, 24), httpPost("/", httpPayload())
		for range cap(statuses) {
			c := s.dial("")
			go func() { statuses <- c.send(request).reply().StatusCode }()
		}
		counts := map[int]int{}
		for range cap(statuses) {
			counts[rig.Receive(s, statuses)]++
		}
		if counts[200] < 16 || counts[503] == 0 || counts[200]+counts[503] != cap(statuses) {
			s.Errorf("the statuses were %v", counts)
		}
	})
}

func TestIdleClientsDoNotKeepTheirTurns(t *testing.T) {
	useBudget(t, 8<<20)
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		for _, sent := range []int{600 << 10, 600 << 10, 600 << 10, 20 << 10, 20 << 10, 10, 10, 10} {
			s.dial(httpHead("POST /echo", httpLength(4<<20)) + httpPayload()[:sent])
		}
		time.Sleep(time.Second)
		start := time.Now()
		if s.dial(httpPost("/echo", httpPayload())).want(200, httpPayload()); time.Since(start) > 10*time.Second {
			s.Errorf("a large request took %v", time.Since(start))
		}
	})
}
