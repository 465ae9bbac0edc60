package server_test

import (
	"context"
	"testing"
	"time"

	"github.com/rota/rota/server"
)

func offloadedNap(w *server.Response, r *server.Request) error {
	nap, _ := time.ParseDuration(r.PathValue("time"))
	if err := r.Task().Offload(func(context.Context) error { time.Sleep(nap); return nil }); err != nil {
		return err
	}
	return httpHello(w, r)
}

func TestSlowOffloadsDelayNeitherEachOtherNorQuickOnes(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/{time}", offloadedNap)
		var slow []*httpWire
		for range 500 {
			slow = append(slow, s.dial(""))
		}
		began := time.Now()
		for _, c := range slow {
			c.send(httpHead("GET /5s"))
		}
		s.dial(httpHead("GET /2ms")).want(200, "hello")
		s.equal("the quick one came first", time.Since(began) < 5*time.Second, true)
		for _, c := range slow {
			c.want(200, "hello")
		}
		s.equal("all ran at once", time.Since(began) < 10*time.Second, true)
	})
}

func TestMaxGoroutinesBoundsOffload(t *testing.T) {
	httpVirtual(t, server.Config{MaxGoroutines: 2}, func(s *httpSite) {
		s.handle("/{time}", offloadedNap)
		began := time.Now()
		for _, c := range []*httpWire{s.dial(httpHead("GET /5s")), s.dial(httpHead("GET /5s")), s.dial(httpHead("GET /5s"))} {
			c.want(200, "hello")
		}
		s.equal("seconds", time.Since(began).Truncate(5*time.Second), 10*time.Second)
	})
}
