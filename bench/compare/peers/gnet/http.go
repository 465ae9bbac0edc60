//go:build linux

package main

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/bench/compare/internal/peer"
)

var requestEnd = []byte("\r\n\r\n")

// cannedServer neither parses nor routes: each blank line gets the one reply that it was started for.
type cannedServer struct {
	announcer
	can     func() []byte
	reply   atomic.Pointer[[]byte] // Replaced by gnet's ticker goroutine.
	encodes bool                   // Whether the reply is only a head, which JSON completes.
	then    gnet.Action
	batches sync.Map // A *[]byte for each loop, which its connections share.
}

func newHTTPServer(work string) (gnet.EventHandler, error) {
	s := &cannedServer{announcer: announcer{protocol: "http"}}
	s.can = func() []byte { return peer.Canned(peer.ContentType, []byte(peer.Greeting)) }
	var handler gnet.EventHandler = s
	switch work {
	case "plaintext":
	case "close":
		s.then = gnet.Close
	case "json":
		s.can, s.encodes = func() []byte { return peer.CannedHead(peer.JSONType) }, true
	case "download":
		s.can = func() []byte { return peer.Canned(peer.BytesType, peer.Filler) }
	case "upload":
		s.can = func() []byte { return peer.Canned(peer.ContentType, []byte(strconv.Itoa(len(peer.Filler)))) }
		handler = uploadServer{s}
	default:
		return nil, fmt.Errorf("-work: %q is unknown", work)
	}
	s.OnTick()
	return handler, nil
}

func (s *cannedServer) OnTick() (time.Duration, gnet.Action) {
	reply := s.can()
	s.reply.Store(&reply)
	return time.Second, gnet.None
}

func (s *cannedServer) OnOpen(conn gnet.Conn) ([]byte, gnet.Action) {
	batch, ok := s.batches.Load(conn.EventLoop())
	if !ok {
		batch = new([]byte)
		s.batches.Store(conn.EventLoop(), batch)
	}
	conn.SetContext(batch)
	return nil, gnet.None
}

func (s *cannedServer) OnTraffic(conn gnet.Conn) gnet.Action {
	input, err := conn.Peek(-1)
	if err != nil {
		return gnet.Close
	}
	var requests, consumed int
	for {
		end := bytes.Index(input[consumed:], requestEnd)
		if end < 0 {
			break
		}
		requests, consumed = requests+1, consumed+end+len(requestEnd)
	}
	if requests == 0 {
		return gnet.None // Discard(0) would drop the partial request.
	}
	if _, err := conn.Discard(consumed); err != nil {
		return gnet.Close
	}
	return s.answer(conn, requests)
}

// answer makes one write, and copies nothing for a lone canned reply.
func (s *cannedServer) answer(conn gnet.Conn, requests int) gnet.Action {
	output := *s.reply.Load()
	if requests > 1 || s.encodes {
		kept := conn.Context().(*[]byte)
		batch := (*kept)[:0]
		for range requests {
			batch = append(batch, output...)
			if s.encodes {
				peer.EncodeGreeting(func(body []byte) {
					batch = append(append(strconv.AppendInt(batch, int64(len(body)), 10), requestEnd...), body...)
				})
			}
		}
		*kept, output = batch, batch
	}
	if _, err := conn.Write(output); err != nil {
		return gnet.Close
	}
	return s.then
}

// uploadServer takes every request to have a body of 64 KiB, and answers once it holds all of it.
type uploadServer struct{ *cannedServer }

func (s uploadServer) OnTraffic(conn gnet.Conn) gnet.Action {
	const maxHead = 1 << 10
	if conn.InboundBuffered() <= len(peer.Filler) {
		return gnet.None
	}
	head, err := conn.Peek(maxHead)
	end := bytes.Index(head, requestEnd)
	if err != nil || end < 0 {
		return gnet.Close
	}
	size := end + len(requestEnd) + len(peer.Filler)
	if conn.InboundBuffered() < size {
		return gnet.None
	}
	if _, err := conn.Discard(size); err != nil {
		return gnet.Close
	}
	return s.answer(conn, 1)
}
