package server_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// stallFor is a handler that holds its loop.
func stallFor(d time.Duration) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		time.Sleep(d)
		return httpHello(w, r)
	}
}

// tally counts the replies to clients that keep asking.
type tally struct{ served, shed atomic.Int64 }

func (s *httpSite) keepAsking(clients int, path string) (counts *tally, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var asking sync.WaitGroup
	counts = new(tally)
	for range clients {
		c := s.dial("")
		asking.Go(func() {
			for ctx.Err() == nil {
				switch reply := c.send(httpHead("GET " + path)).reply(); {
				case reply.StatusCode == http.StatusOK:
					counts.served.Add(1)
				case reply.StatusCode == http.StatusServiceUnavailable && reply.Header.Get("Retry-After") != "":
					counts.shed.Add(1)
				default:
					s.Errorf("%s was answered with %s", path, reply.Status)
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	return counts, func() {
		cancel()
		asking.Wait()
	}
}

func TestSustainedLagShedsAndRecovers(t *testing.T) {
	httpVirtual(t, server.Config{NeverShed: []string{"GET /hello"}}, func(s *httpSite) {
		s.handle("/heavy", stallFor(10*time.Millisecond))
		heavy, stopHeavy := s.keepAsking(40, "/heavy")
		health, stopHealth := s.keepAsking(3, "/hello")
		time.Sleep(900 * time.Millisecond)
		s.equal("shed in the first second", heavy.shed.Load(), int64(0))
		time.Sleep(9100 * time.Millisecond)
		stopHeavy()
		stopHealth()
		if served, shed := heavy.served.Load(), heavy.shed.Load(); served < 900 || shed < 100 {
			s.Errorf("%d were served and %d shed; want the loop's capacity of 1,000, and the rest shed", served, shed)
		}
		s.equal("health checks shed", health.shed.Load(), int64(0))
		s.equal("warnings", strings.Count(s.Logged(), "overloaded"), 1)

		light, stopLight := s.keepAsking(5, "/heavy")
		time.Sleep(2 * time.Second)
		stopLight()
		s.equal("shed once the load fell", light.shed.Load(), int64(0))
	})
}

func TestPathThatLeavesAnExemptPrefixIsShed(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := httpStart(r, server.Config{NeverShed: []string{"/health/"}}, "127.0.0.1:0", stallFor(10*time.Millisecond))
		counts, stop := s.keepAsking(40, "/health/%2e%2e/heavy")
		time.Sleep(30 * time.Second)
		stop()
		s.equal("some were shed", counts.shed.Load() > 0, true)
	})
}

func TestOneStallShedsNothing(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/stall", stallFor(2*time.Second))
		s.handle("/light", stallFor(time.Millisecond))
		counts, stop := s.keepAsking(50, "/light")
		for range 3 {
			s.dial(httpHead("GET /stall")).want(200, "hello")
			time.Sleep(time.Second)
		}
		if stop(); counts.shed.Load() > 0 || counts.served.Load() == 0 {
			s.Errorf("%d were served and %d shed", counts.served.Load(), counts.shed.Load())
		}
	})
}

func TestBadExemptPatternFailsTheStart(t *testing.T) {
	srv := server.New(server.Config{NeverShed: []string{"healthz"}})
	srv.HTTP("127.0.0.1:0", server.NewMux())
	if err := srv.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "NeverShed") || !strings.Contains(err.Error(), "healthz") {
		t.Errorf("got %v", err)
	}
}
