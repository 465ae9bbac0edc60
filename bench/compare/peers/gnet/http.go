//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/bench/compare/internal/peer"
)

var requestEnd = []byte("\r\n\r\n")

// httpServer neither parses nor routes: each blank line gets the canned reply.
type httpServer struct {
	announcer
	reply atomic.Pointer[[]byte] // Replaced by gnet's ticker goroutine.
	batch []byte                 // Shared by all connections, as there is one loop.
}

func newHTTPServer() *httpServer {
	s := &httpServer{announcer: announcer{protocol: "http"}}
	s.refreshDate()
	return s
}

func (s *httpServer) refreshDate() {
	reply := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nDate: %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s",
		time.Now().UTC().Format(http.TimeFormat), peer.ContentType, len(peer.Greeting), peer.Greeting)
	s.reply.Store(&reply)
}

func (s *httpServer) OnTick() (time.Duration, gnet.Action) {
	s.refreshDate()
	return time.Second, gnet.None
}

func (s *httpServer) OnTraffic(conn gnet.Conn) gnet.Action {
	input, err := conn.Peek(-1)
	if err != nil {
		return gnet.Close
	}
	reply, consumed := *s.reply.Load(), 0
	s.batch = s.batch[:0]
	for {
		end := bytes.Index(input[consumed:], requestEnd)
		if end < 0 {
			break
		}
		consumed += end + len(requestEnd)
		s.batch = append(s.batch, reply...)
	}
	if consumed == 0 {
		return gnet.None // Discard(0) would drop the partial request.
	}
	if _, err := conn.Discard(consumed); err != nil {
		return gnet.Close
	}
	if _, err := conn.Write(s.batch); err != nil {
		return gnet.Close
	}
	return gnet.None
}
