package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// load is clients that POST and never retry. A failed request, or a closed connection, fails the test.
type load struct {
	host     *host
	answered [8]atomic.Int64 // by client
	stop     func()
}

// startLoad has the last two clients make a connection for each request, and the others keep theirs.
func (h *host) startLoad(address string) *load {
	l := &load{host: h}
	ctx, cancel := context.WithCancel(h.Context())
	var clients sync.WaitGroup
	l.stop = func() {
		cancel()
		clients.Wait()
	}
	h.Cleanup(l.stop)
	for id := range l.answered {
		clients.Go(func() {
			for ctx.Err() == nil {
				if err := l.converse(ctx, address, id); err != nil {
					h.Errorf("client %d, after %d answers: %v", id, l.answered[id].Load(), err)
					return
				}
			}
		})
	}
	l.awaitProgress()
	return l
}

func (l *load) converse(ctx context.Context, address string, id int) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(rig.Patience)); err != nil {
		return err
	}
	for replies := bufio.NewReader(conn); ctx.Err() == nil; {
		n := l.answered[id].Load()
		last, err := echoOnce(conn, replies, []string{"/echo", "/std/echo"}[id%2], strings.Repeat(fmt.Sprintln(id, n), int(1+n*n%3000)))
		if err != nil {
			return err
		}
		if last {
			return errors.New("it was told that its connection closes")
		}
		if l.answered[id].Add(1); id >= len(l.answered)-2 {
			time.Sleep(2 * time.Millisecond) // so as not to use up the machine's ports
			break
		}
	}
	return nil
}

// awaitProgress returns once every client has had some more answers.
func (l *load) awaitProgress() {
	l.host.Helper()
	for id := range l.answered {
		goal := l.answered[id].Load() + 2
		l.host.Eventually("a client is answered", func() bool { return l.answered[id].Load() >= goal || l.host.Failed() })
	}
	if l.host.Failed() {
		l.host.FailNow()
	}
}
