package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rota/rota/client"
	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// trial is a client and an upstream.
type trial struct {
	*rig.Rig
	*client.Client
	upstream *origin.Server
	url      string
	proto    string
}

// run runs fn as the only task of a new loop, which must then end by itself.
func (c *trial) run(fn func(t *scheduler.Task)) {
	c.Helper()
	loop, err := reactor.New(reactor.Config{Driver: reactor.Driver(c.Driver), Logger: c.Logger, Debug: true})
	c.Must(err)
	scheduler.Go(context.Background(), loop.Loop, func(t *scheduler.Task) (struct{}, error) {
		fn(t)
		return struct{}{}, nil
	})
	c.Must(loop.Run(c.Context()))
	if strings.Contains(c.Logged(), "panic") {
		c.Error("something panicked")
	}
}

func newTrial(r *rig.Rig, cfg client.Config, upstream *origin.Server) *trial {
	made, err := client.New(cfg)
	r.Must(err)
	return &trial{Rig: r, Client: made, upstream: upstream, url: "http://" + upstream.Address, proto: "HTTP/1.1"}
}

func virtual(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.Simulate(t, rig.Seed(t), sim.Faults{Short: 0.3}, test)
}

// eachVersion runs test against net/http in HTTP/1.1 and HTTP/2, each with and without TLS.
func eachVersion(t *testing.T, on func(*testing.T, func(*rig.Rig)), cfg client.Config, h http.HandlerFunc, test func(*trial, *scheduler.Task)) {
	for _, name := range []string{"HTTP/1.1", "HTTP/2.0", "HTTP/1.1 TLS", "HTTP/2.0 TLS"} {
		t.Run(name, func(t *testing.T) {
			on(t, func(r *rig.Rig) {
				proto, secure := strings.CutSuffix(name, " TLS")
				cfg, cert := cfg, certs.New(r, "127.0.0.1")
				cfg.CleartextHTTP2, cfg.TLS = proto == "HTTP/2.0", cert.Client()
				if !cfg.CleartextHTTP2 {
					cfg.TLS.NextProtos = []string{"http/1.1"}
				}
				var c *trial
				if secure {
					c = newTrial(r, cfg, origin.HTTP(r, cert.Server(), h))
					c.url = "https://" + c.upstream.Address
				} else {
					c = newTrial(r, cfg, origin.HTTP(r, nil, h))
				}
				c.proto = proto
				c.run(func(t *scheduler.Task) { test(c, t) })
				c.upstream.Kill()
				c.equal("memory that is still counted", budget.Used(), 0)
			})
		})
	}
}

// scripted returns a trial whose upstream answers each request with the text at its path, and closes unless that has "keep".
func scripted(r *rig.Rig, cfg client.Config, replies map[string]string) *trial {
	return newTrial(r, cfg, origin.Script(r, func(conn net.Conn, request *http.Request) bool {
		reply := replies[request.URL.Path]
		_, _ = io.WriteString(conn, reply)
		return strings.Contains(reply, "keep")
	}))
}

func (c *trial) equal(what string, got, want any) {
	c.Helper()
	if got, want := fmt.Sprint(got), fmt.Sprint(want); got != want {
		c.Errorf("%s: got %.200q, want %.200q", what, got, want)
	}
}

func (c *trial) wantErr(got, want error) {
	c.Helper()
	if !errors.Is(got, want) {
		c.Errorf("got %v, want %v", got, want)
	}
}

// text returns a reply's body, or the call's error.
func text(r *client.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	return string(r.Body)
}

func echo(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	for buf := make([]byte, 32<<10); ; _ = control.Flush() {
		n, err := r.Body.Read(buf)
		_, _ = w.Write(buf[:n])
		if err != nil {
			return
		}
	}
}

var payload = func() string {
	var text strings.Builder
	for i := 0; text.Len() < 1<<20; i++ {
		fmt.Fprint(&text, i, " ")
	}
	return text.String()
}()
