package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
)

// backend answers with its name, after its delay and with its status.
type backend struct {
	*origin.Server
	delay, status, health atomic.Int64
}

func startBackends(r *rig.Rig, cfg proxy.Config) (*gateway, []*backend) {
	all := []*backend{{}, {}, {}}
	for i, b := range all {
		b.status.Store(200)
		b.health.Store(200)
		b.Server = origin.HTTP(r, nil, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/health" {
				w.WriteHeader(int(b.health.Load()))
				return
			}
			time.Sleep(time.Duration(b.delay.Load()))
			w.WriteHeader(int(b.status.Load()))
			fmt.Fprintf(w, "%c", 'a'+i)
		})
		cfg.Upstreams = append(cfg.Upstreams, b.Address)
	}
	return start(r, server.Config{}, cfg), all
}

// tally counts the replies to clients that each send so many requests in a row.
func (g *gateway) tally(method string, clients, each int) map[string]int {
	var mu sync.Mutex
	var all sync.WaitGroup
	counts := map[string]int{}
	for range clients {
		all.Go(func() {
			for range each {
				text := g.open(g.request(method, "/", nil)).text()
				mu.Lock()
				counts[text]++
				mu.Unlock()
			}
		})
	}
	all.Wait()
	return counts
}

func TestEqualUpstreamsTakeTurnsAndASlowOneGetsLess(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		g, backends := startBackends(r, proxy.Config{})
		g.equal("shares", g.tally("GET", 1, 30), "map[200 a:10 200 b:10 200 c:10]")
		for i, delay := range []time.Duration{100, 10, 10} {
			backends[i].delay.Store(int64(delay * time.Millisecond))
		}
		if got := g.tally("GET", 6, 50); got["200 a"] > 40 {
			t.Error(got)
		}
		g.Must(g.proxy.SetUpstreams(backends[2].Address + ", http://" + backends[1].Address + "/"))
		g.equal("after a change", g.tally("GET", 1, 10), "map[200 b:5 200 c:5]")
	})
}

func TestNoGETFailsWhenAnUpstreamIsKilled(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		g, backends := startBackends(r, proxy.Config{})
		for _, b := range backends {
			b.delay.Store(int64(100 * time.Millisecond))
		}
		time.AfterFunc(150*time.Millisecond, backends[0].Kill)
		got := g.tally("GET", 450, 4)
		g.equal(fmt.Sprint("served of ", got), got["200 a"]+got["200 b"]+got["200 c"], 450*4)
		g.AwaitLog("ejecting")
		time.Sleep(time.Minute)
		g.equal("POSTs, which go elsewhere as they were never sent", len(g.tally("POST", 1, 10)), 2)
	})
}

func TestFailingUpstreamIsEjectedButNeverMostOfThem(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		g, backends := startBackends(r, proxy.Config{})
		backends[0].status.Store(503)
		g.equal("failures", g.tally("GET", 1, 100)["503 a"], 5)
		backends[1].status.Store(503)
		g.equal("with a second", g.tally("GET", 1, 100), "map[200 c:50 503 b:50]")
		backends[0].status.Store(200)
		backends[1].status.Store(200)
		time.Sleep(2 * time.Second)
		g.equal("once they have recovered", g.tally("GET", 1, 30), "map[200 a:10 200 b:10 200 c:10]")
	})
}

func TestUnhealthyUpstreamGetsNoRequests(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		g, backends := startBackends(r, proxy.Config{HealthPath: "/health"})
		backends[1].health.Store(500)
		g.get("/")
		time.Sleep(3 * time.Second)
		g.equal("shares", g.tally("GET", 1, 10), "map[200 a:5 200 c:5]")
		backends[1].health.Store(200)
		time.Sleep(3 * time.Second)
		g.equal("once it is healthy", len(g.tally("GET", 1, 10)), 3)
	})
}

func TestUpstreamsAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"8080": "", ":8080": "", " a.test ": "", "[::1]:80": "", "HTTP://a.test/base/": "", "h2c://a.test:1,https://b.test,": "", "unix:/run/a.sock": "",
		"": "no upstreams", "ftp://a.test": "must begin with http", "http://": "no host", "a.test:port": "invalid port", "a.test:99999": "a.test:99999",
		"http://me:secret@a.test": "me:xxxxx@a.test",
	} {
		if _, err := proxy.New(proxy.Config{Upstreams: []string{text}}); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
