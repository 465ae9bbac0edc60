//go:build linux

package load

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

// runTraffic lets fault answer the third POST, and stops a few POSTs later.
func runTraffic(t *testing.T, keepAlive, fresh int, fault func(w http.ResponseWriter, body []byte)) (tally Tally, arrived int) {
	t.Helper()
	var requests, posts atomic.Int64
	enough := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `{"pid":7}`)
			return
		}
		body, _ := io.ReadAll(r.Body)
		switch posts.Add(1) {
		case 3:
			fault(w, body)
			return
		case 9:
			close(enough)
		}
		_, _ = w.Write(body)
	}))
	defer server.Close()
	traffic := StartTraffic(t.Context(), server.Listener.Addr().(*net.TCPAddr).Port, keepAlive, fresh)
	select {
	case <-enough:
	case <-time.After(30 * time.Second):
		t.Error("the traffic did not go on")
	}
	return traffic.Stop(), int(requests.Load())
}

func TestTrafficCountsEachFaultOnceAndGoesOn(t *testing.T) {
	echo := func(w http.ResponseWriter, body []byte) { _, _ = w.Write(body) }
	hangUp := func(http.ResponseWriter, []byte) { panic(http.ErrAbortHandler) }
	tests := []struct {
		name                 string
		fresh, closed, owner int
		want                 error
		fault                func(http.ResponseWriter, []byte)
	}{
		{name: "none", fault: echo},
		{name: "hang-up", fault: hangUp, want: ErrLost, closed: 1, owner: 7},
		{name: "hang-up on a new connection", fresh: 1, fault: hangUp, want: ErrLost},
		{name: "told to close", closed: 1, fault: func(w http.ResponseWriter, body []byte) {
			w.Header().Set("Connection", "close")
			echo(w, body)
		}},
		{name: "wrong echo", want: ErrWrongReply, owner: 7, fault: func(w http.ResponseWriter, body []byte) {
			body[len(body)-1]++
			echo(w, body)
		}},
		{name: "refusal", want: ErrWrongReply, owner: 7, fault: func(w http.ResponseWriter, body []byte) {
			w.WriteHeader(http.StatusServiceUnavailable)
			echo(w, body)
		}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			tally, arrived := runTraffic(t, 1-test.fresh, test.fresh, test.fault)
			var got Failure
			if len(tally.Failures) > 0 {
				got = tally.Failures[0]
			}
			if len(tally.Failures) > 1 || !errors.Is(got.Err, test.want) || got.Owner != test.owner || tally.Closed != test.closed {
				t.Errorf("got %+v", tally)
			}
			if counted := tally.Served + len(tally.Failures); counted != arrived {
				t.Errorf("counted %d requests, and %d arrived", counted, arrived)
			}
		})
	}
}
