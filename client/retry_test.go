package client_test

import (
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/client"
	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
)

const hello = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"

// closingUpstream answers only the first request of each connection, and counts the POSTs that it reads.
func closingUpstream(r *rig.Rig, posts *atomic.Int32) *origin.Server {
	var served sync.Map
	return origin.Script(r, func(conn net.Conn, request *http.Request) bool {
		_, _ = io.Copy(io.Discard, request.Body)
		if request.Method == http.MethodPost {
			posts.Add(1)
		}
		_, again := served.Swap(conn, true)
		if !again {
			_, _ = io.WriteString(conn, hello)
		}
		return !again
	})
}

func TestConnectionThatClosesAsItIsReusedFailsOnlyAPOSTWhichIsSentOnce(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var posts atomic.Int32
		c := newTrial(r, client.Config{MaxConns: 5}, closingUpstream(r, &posts))
		c.run(func(t *scheduler.Task) {
			for range 8 { // more than any budget would allow
				_, err := c.All(t, slices.Repeat([]*client.Request{{Method: "PUT", URL: c.url, Body: []byte("body")}}, 20)...)
				c.Must(err)
			}
			_, err := c.Do(t, &client.Request{Method: "POST", URL: c.url})
			c.wantErr(err, client.ErrNoReply)
			c.equal("POSTs", posts.Load(), 1)
			c.equal("with a key", text(c.Do(t, &client.Request{Method: "POST", URL: c.url, Header: http.Header{"Idempotency-Key": {"1"}}})), "hello")
		})
	})
}

func TestPOSTDoesNotRiskAConnectionThatHasLongBeenIdle(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		c := newTrial(r, client.Config{}, closingUpstream(r, new(atomic.Int32)))
		c.run(func(t *scheduler.Task) {
			for range 3 {
				c.equal("reply", text(c.Do(t, &client.Request{Method: "POST", URL: c.url})), "hello")
				c.Must(t.Sleep(5 * time.Second))
			}
		})
	})
}

func TestUpstreamThatNeverAnswersIsAskedOnce(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		c := scripted(r, client.Config{}, nil)
		c.run(func(t *scheduler.Task) {
			_, err := c.Get(t, c.url)
			c.wantErr(err, client.ErrNoReply)
		})
		c.equal("connections", c.upstream.Accepted.Load(), 1)
	})
}

func TestIdleConnectionsCloseAndOthersAreMade(t *testing.T) {
	eachVersion(t, virtual, client.Config{IdleTimeout: 10 * time.Second}, sleepy, func(c *trial, t *scheduler.Task) {
		for pause, want := range []int{1, 1, 2, 3} {
			c.Must(t.Sleep(time.Duration(pause) * 9 * time.Second))
			c.equal("reply", text(c.Get(t, c.url+"/20s")), "20s")
			c.equal("connections", c.upstream.Accepted.Load(), want)
		}
		c.upstream.CloseConns()
		c.equal("after a close", text(c.Get(t, c.url+"/1s")), "1s")
	})
}
