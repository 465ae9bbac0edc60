package client_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/client"
	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/scheduler/looptest"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

func TestRefusalSurvivesTheResetThatFollowsIt(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		r.Must(err)
		defer ln.Close()
		c := newTrial(r, client.Config{}, &origin.Server{Address: ln.Addr().String()})
		c.run(func(t *scheduler.Task) {
			for range 20 {
				call, err := c.Upload(t, &client.Request{Method: "POST", URL: c.url})
				c.Must(err)
				c.Must(call.Send(t, []byte("start")))
				conn, err := ln.Accept() // the loop stands still from here, so that its next write meets the reset
				c.Must(err)
				_, _ = io.WriteString(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
				c.Reset(conn.(rig.Client))
				_ = call.Send(t, []byte(payload)) // the reply tells
				response, err := call.Response(t)
				if err != nil || response.Status != http.StatusRequestEntityTooLarge {
					c.Errorf("got %v, %v", response, err)
				}
				call.Stop(t, nil)
			}
		})
	})
}

func TestUnixSocketIsReachedOrNamedInTheError(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		path := filepath.Join(r.TempDir(), "s")
		c, request := newTrial(r, client.Config{}, new(origin.Server)), &client.Request{URL: "http://app/", Address: "unix:" + path}
		c.run(func(t *scheduler.Task) {
			_, err := c.Do(t, request)
			c.wantErr(err, client.ErrConnect)
			c.equal("it names the path", strings.Contains(fmt.Sprint(err), path), true)
			ln, err := net.Listen("unix", path)
			c.Must(err)
			defer ln.Close()
			go func() {
				_ = http.Serve(ln, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) }))
			}()
			c.equal("reply", text(c.Do(t, request)), "app")
		})
	})
}

func TestOnlyANameIsDialledAgainWhileItIsInUse(t *testing.T) {
	eachVersion(t, virtual, client.Config{}, sleepy, func(c *trial, t *scheduler.Task) {
		for _, want := range []int32{1, 3} {
			before, request := c.upstream.Accepted.Load(), &client.Request{URL: c.url + "/1s"}
			if want > 1 {
				request.Address = strings.Replace(c.upstream.Address, "127.0.0.1", "localhost", 1)
			}
			for range 66 {
				c.equal("reply", text(c.Do(t, request)), "1s")
			}
			c.equal("connections", c.upstream.Accepted.Load()-before, want)
		}
	})
}

func TestTimeoutCoversAWholeReplyWithItsHead(t *testing.T) {
	slow := func(w http.ResponseWriter, _ *http.Request) {
		for range 2 {
			time.Sleep(700 * time.Millisecond)
			w.(http.Flusher).Flush()
		}
	}
	eachVersion(t, virtual, client.Config{Timeout: time.Second}, slow, func(c *trial, t *scheduler.Task) {
		_, err := c.Get(t, c.url)
		c.wantErr(err, context.DeadlineExceeded)
	})
}

func TestIdleConnectionsAreNoLeak(t *testing.T) {
	upstream := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(upstream.Close)
	loop, err := reactor.New(reactor.Config{})
	if err != nil {
		t.Fatal(err)
	}
	looptest.Run(t, loop, func(task *scheduler.Task) error {
		_, err := client.Default.Get(task, upstream.URL)
		return err
	})
}

func TestIdleConnectionsDoNotDelayAStop(t *testing.T) {
	eachVersion(t, virtual, client.Config{}, sleepy, func(c *trial, _ *scheduler.Task) {
		srv := server.New(server.Config{Workers: 1, Driver: reactor.Driver(c.Driver), Logger: c.Logger})
		ln := srv.HTTP(servertest.AnyPort, server.HandlerFunc(func(w *server.Response, r *server.Request) error {
			return w.Text(http.StatusOK, text(c.Get(r.Task(), c.url+"/1s")))
		}))
		ctx, stop := context.WithCancel(context.Background())
		c.Must(srv.Start(ctx))
		conn := c.Dial(ln.Addr())
		_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
		reply, _ := io.ReadAll(conn)
		conn.Close()
		c.equal("it was answered", strings.HasSuffix(string(reply), "\r\n1s"), true)
		began := time.Now()
		stop()
		c.Must(srv.Wait())
		c.equal("the stop took", time.Since(began).Round(100*time.Millisecond), "0s")
	})
}

func TestRequestIDAndTraceContextArePassedOn(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["X-Request-Id"], r.Header["Traceparent"], r.Header["Tracestate"])
	}))
	t.Cleanup(upstream.Close)
	mux := server.NewMux()
	mux.Use(server.AssignRequestID)
	mux.Handle("/", func(w *server.Response, r *server.Request) error {
		return w.Text(http.StatusOK, text(client.Default.Get(r.Task(), upstream.URL)))
	})
	site := servertest.HTTP(t, mux)
	for _, traced := range []bool{true, false} { // the second has the same connections
		request, _ := http.NewRequest(http.MethodGet, site.URL, nil)
		want := " [] []"
		if traced {
			request.Header, want = http.Header{"Traceparent": {parent}, "Tracestate": {"a=b"}}, " ["+parent+"] [a=b]"
		}
		response, err := site.Client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if id := response.Header.Get("X-Request-Id"); id == "" || string(got) != "["+id+"]"+want {
			t.Errorf("the upstream saw %s, for the request %q", got, id)
		}
	}
}
