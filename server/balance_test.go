package server_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// httpWork blocks its loop for as long as the query says, and echoes the body with who served it, and for whom.
func httpWork(w *server.Response, r *server.Request, worker int) error {
	if cost, err := time.ParseDuration(r.Query().Get("for")); err == nil {
		time.Sleep(cost)
	}
	w.Header().Set("Worker", strconv.Itoa(worker))
	w.Header().Set("Peer", fmt.Sprint(r.LocalAddr(), r.RemoteAddr(), r.TLS() != nil))
	return httpEcho(w, r)
}

// balanceStart has two workers unless cfg says otherwise.
func balanceStart(r *rig.Rig, cfg server.Config, setUp func(*tlsSite, *tls.Config)) *tlsSite {
	cfg.Workers, cfg.MaxLag = max(cfg.Workers, 2), time.Hour
	return tlsStart(r, cfg, func(s *tlsSite, secure *tls.Config) {
		s.mux.Handle("/work", func(w *server.Response, r *server.Request) error { return httpWork(w, r, r.Worker().ID()) })
		if setUp != nil {
			setUp(s, secure)
		}
	})
}

func (s *tlsSite) dialPlain() *httpWire { return s.dialTo(s.plain.Addr()) }

func (s *tlsSite) counted() (moved, displaced int64) {
	for _, w := range seam.Open(seam.Open(s.srv).Cluster()).Metrics() {
		moved, displaced = moved+w.Moved, displaced+w.Displaced
	}
	return moved, displaced
}

// busyClient keeps asking for work, and checks every reply.
type busyClient struct {
	*httpWire
	peer                  string
	worker, served, moves atomic.Int64
}

func newBusyClient(c *httpWire) *busyClient {
	reply := c.send(httpHead("GET /work")).reply()
	b := &busyClient{httpWire: c, peer: reply.Header.Get("Peer")}
	worker, err := strconv.Atoi(reply.Header.Get("Worker"))
	c.site.Must(err)
	b.worker.Store(int64(worker))
	return b
}

// onOneWorker dials until n connections have the same worker.
func onOneWorker(n int, dial func() *httpWire) []*busyClient {
	for byWorker := map[int64][]*busyClient{}; ; {
		c := newBusyClient(dial())
		same := append(byWorker[c.worker.Load()], c)
		if len(same) == n {
			return same
		}
		byWorker[c.worker.Load()] = same
	}
}

// work sends depth requests at a time, with a pause between, until stop is called.
func (c *busyClient) work(cost, pause time.Duration, depth int) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for !stopped.Load() {
			if err := c.volley(cost, depth); err != nil {
				c.site.Error(err)
				return
			}
			time.Sleep(pause)
		}
	})
	return func() {
		stopped.Store(true)
		running.Wait()
	}
}

func (c *busyClient) volley(cost time.Duration, depth int) error {
	first, text := int(c.served.Load()), ""
	body := func(i int) string { return httpPayload()[i%1000:][:i*i%(1+24_000/depth)] }
	for i := range depth {
		text += httpPost("/work?for="+cost.String(), body(first+i))
	}
	if _, err := io.WriteString(c, text); err != nil {
		return err
	}
	for i := range depth {
		reply, err := http.ReadResponse(c.in, nil) //nolint:bodyclose // it is read to its end
		if err != nil {
			return err
		}
		got, err := io.ReadAll(reply.Body)
		if peer := reply.Header.Get("Peer"); err != nil || string(got) != body(first+i) || peer != c.peer {
			return fmt.Errorf("reply %d is wrong: status %d, for %s: %w", first+i, reply.StatusCode, peer, err)
		}
		worker, _ := strconv.ParseInt(reply.Header.Get("Worker"), 10, 64) // it was a number at first
		if c.worker.Swap(worker) != worker {
			c.moves.Add(1)
		}
		c.served.Add(1)
	}
	return nil
}

// wantParted has two connections of one worker work until they are on different ones, and then some more.
func wantParted(r *rig.Rig, dial func() *httpWire) {
	r.Helper()
	pair := onOneWorker(2, dial)
	for _, c := range pair {
		defer c.work(time.Millisecond, 0, 3)()
	}
	r.Eventually("they have parted", func() bool { return r.Failed() || pair[0].worker.Load() != pair[1].worker.Load() })
	for _, c := range pair {
		more := c.served.Load() + 20
		r.Eventually("it was served on", func() bool { return r.Failed() || c.served.Load() > more })
	}
}

func TestBusyConnectionsPartAndLoseNothing(t *testing.T) {
	for _, kind := range []string{"plain", "TLS 1.3", "TLS 1.2", "proxied TLS"} {
		t.Run(kind, func(t *testing.T) {
			rig.Each(t, func(r *rig.Rig) {
				var proxied *cluster.Listener
				s := balanceStart(r, server.Config{}, func(s *tlsSite, secure *tls.Config) {
					if kind == "TLS 1.2" {
						secure.MaxVersion = tls.VersionTLS12
					}
					proxied = s.srv.HTTPS("127.0.0.1:0", s.mux, secure)
					proxied.SetProxyProtocol("127.0.0.1", "::1")
				})
				dial := s.secure
				switch kind {
				case "plain":
					dial = s.dialPlain
				case "proxied TLS":
					dial = func() *httpWire {
						conn := tls.Client(s.dialTo(proxied.Addr()).send("PROXY TCP4 192.0.2.1 192.0.2.2 1111 2222\r\n").Client, s.cert.Client())
						return &httpWire{conn, s.httpSite, bufio.NewReader(conn)}
					}
				}
				wantParted(r, dial)
				if moved, _ := s.counted(); moved == 0 {
					r.Error("no move was counted")
				}
			})
		})
	}
}

// balanceVirtual is for tests of time, on a network that takes none.
func balanceVirtual(t *testing.T, cfg server.Config, test func(*tlsSite)) {
	t.Helper()
	rig.Simulate(t, rig.Seed(t), sim.Faults{}, func(r *rig.Rig) { test(balanceStart(r, cfg, nil)) })
}

func TestTwoBusyConnectionsReachTheirFullRateWithinHalfASecond(t *testing.T) {
	for _, depth := range []int{1, 16} {
		balanceVirtual(t, server.Config{}, func(s *tlsSite) {
			for range 3 { // earlier moves must not delay later ones
				pair := onOneWorker(2, s.dialPlain)
				time.Sleep(time.Second)
				stopFirst, stopSecond := pair[0].work(time.Millisecond, 0, depth), pair[1].work(time.Millisecond, 0, depth)
				time.Sleep(500 * time.Millisecond)
				before := pair[0].served.Load() + pair[1].served.Load()
				time.Sleep(200 * time.Millisecond)
				if served := pair[0].served.Load() + pair[1].served.Load() - before; served < 360 {
					s.Errorf("at a depth of %d, %d requests were served of 400", depth, served)
				}
				stopFirst()
				stopSecond()
			}
		})
	}
}

func TestSteadyLoadsSettleAfterFewMoves(t *testing.T) {
	type load struct{ cost, pause time.Duration }
	hot, half, light := load{cost: 10 * time.Millisecond}, load{10 * time.Millisecond, 8 * time.Millisecond}, load{0, 30 * time.Millisecond}
	for name, c := range map[string]struct {
		cfg         server.Config
		loads       []load
		least, most int64
	}{
		"one connection":         {loads: []load{hot}},
		"two with time to spare": {loads: []load{{5 * time.Millisecond, 15 * time.Millisecond}, {5 * time.Millisecond, 15 * time.Millisecond}}},
		"source-hash":            {cfg: server.Config{Policy: cluster.SourceHash}, loads: []load{hot, hot}},
		"three on two workers":   {loads: []load{hot, hot, hot}, least: 1, most: 2},
		"three that pause":       {loads: []load{half, half, half}, least: 1, most: 2},
		"one hot, and light":     {loads: []load{hot, light, light}, most: 2},
		"eight on four workers":  {cfg: server.Config{Workers: 4}, loads: []load{hot, hot, hot, hot, hot, hot, hot, hot}, least: 3, most: 10},
	} {
		t.Run(name, func(t *testing.T) {
			balanceVirtual(t, c.cfg, func(s *tlsSite) {
				for i, client := range onOneWorker(len(c.loads), s.dialPlain) {
					defer client.work(c.loads[i].cost, c.loads[i].pause, 1)()
				}
				time.Sleep(8 * time.Second)
				settled, _ := s.counted()
				time.Sleep(12 * time.Second)
				if moved, _ := s.counted(); moved != settled || moved < c.least || moved > c.most {
					s.Errorf("there were %d moves, and %d later; want from %d to %d, and none later", settled, moved-settled, c.least, c.most)
				}
			})
		})
	}
}

func TestMovedConnectionStaysWithinTheLimitAndIsCountedOnce(t *testing.T) {
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		s := balanceStart(r, server.Config{MaxConnections: 3}, nil)
		wantParted(r, s.dialPlain)
		status, err := s.srv.Status(r.Context())
		s.Must(err)
		s.equal("the listener's count", s.plain.Connections(), 3)
		s.equal("the workers' counts", status.Workers[0].Connections+status.Workers[1].Connections, 3)
	})
}
