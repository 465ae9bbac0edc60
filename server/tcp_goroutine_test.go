package server_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

func wantRest(r *rig.Rig, client io.Reader, want string) {
	r.Helper()
	if got, err := io.ReadAll(client); string(got) != want || err != nil {
		r.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestGoroutinesWritesKeepTheirOrderAndPrecedeAClose(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		kept := make(chan *tcpConn, 1)
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, _ []byte) error {
			elsewhere := func(text string) error { // the loop is held meanwhile
				done := make(chan error)
				go func() { done <- errors.Join(tcpEcho(c, []byte(text)), c.Task().Context().Err()) }()
				return <-done
			}
			defer c.Close()
			kept <- c
			return errors.Join(elsewhere("one"), tcpEcho(c, []byte("two")), elsewhere("three"))
		}})
		client := r.Dial(s.addr)
		_, err := io.WriteString(client, "go\n")
		r.Must(err)
		wantRest(r, client, "one\ntwo\nthree\n")
		if err := tcpEcho(rig.Receive(r, kept), []byte("late")); !errors.Is(err, reactor.ErrClosed) {
			r.Errorf("a late write gave %v", err)
		}
	})
}

// A map of connections under a mutex is how most people write a chat server.
func TestHandlersCanWriteToConnectionsOfOtherWorkers(t *testing.T) {
	const clients, lines = 4, 50
	rig.Real(t, func(r *rig.Rig) {
		var mu sync.Mutex
		var all []*tcpConn
		s := tcpServe(r, server.Config{Workers: 2}, tcpHandler{
			Framing: server.Lines{},
			Open: func(c *tcpConn) error {
				mu.Lock()
				defer mu.Unlock()
				all = append(all, c)
				return tcpEcho(c, []byte("welcome"))
			},
			Frame: func(_ *tcpConn, line []byte) (err error) {
				mu.Lock()
				defer mu.Unlock()
				for _, c := range all {
					err = errors.Join(err, tcpEcho(c, fmt.Append(nil, c.RemoteAddr(), " ", string(line))))
				}
				return err
			},
		})
		readers := map[rig.Client]*bufio.Scanner{}
		for range clients {
			client := r.Dial(s.addr)
			readers[client] = bufio.NewScanner(client)
			readers[client].Scan()
		}
		for client := range readers {
			_, err := io.WriteString(client, strings.Repeat("hello\n", lines))
			r.Must(err)
		}
		for client, in := range readers {
			for range clients * lines {
				if !in.Scan() || in.Text() != client.LocalAddr().String()+" hello" {
					r.Fatalf("got %q, %v", in.Text(), in.Err())
				}
			}
		}
	})
}

func TestKeptTaskOfAConnectionNeverServesAnother(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var first *tcpConn
		var kept *scheduler.Task
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, _ []byte) error {
			defer c.Close()
			if first == nil {
				first, kept = c, c.Task()
				return nil
			}
			_, streamErr := first.Stream().Next(c.Task())
			offLoop := c.Task().Offload(func(context.Context) error { return c.WaitDrain(c.Task()) })
			for _, err := range []error{kept.Sleep(time.Millisecond), kept.Context().Err(), first.Task().Sleep(time.Millisecond), streamErr, offLoop} {
				if err := tcpEcho(c, fmt.Append(nil, err != nil)); err != nil {
					return err
				}
			}
			return nil
		}})
		for _, want := range []string{"", strings.Repeat("true\n", 5)} {
			client := r.Dial(s.addr)
			_, err := io.WriteString(client, "go\n")
			r.Must(err)
			wantRest(r, client, want)
		}
		r.AwaitLog("the task has ended")
	})
}

func TestDebugModeOverwritesAFrameThatWasKept(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var kept []byte
		s := tcpServe(r, server.Config{Debug: true}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, frame []byte) error {
			if kept == nil {
				kept = frame
				return nil
			}
			defer c.Close()
			return tcpEcho(c, kept[len(kept)-1:])
		}})
		client := r.Dial(s.addr)
		_, err := io.WriteString(client, "secret\n\n")
		r.Must(err)
		wantRest(r, client, "\xdb\n")
	})
}

func TestStreamThatAnotherGoroutineFailsToEndStaysOpen(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{Open: func(c *tcpConn) error {
			stream, task, refused := c.Stream(), c.Task(), make(chan bool)
			go func() { refused <- stream.End(task, nil) != nil }()
			return errors.Join(stream.Send(task, fmt.Append(nil, <-refused)), task.Sleep(time.Millisecond), stream.Send(task, []byte(" more")), stream.End(task, nil))
		}})
		wantRest(r, r.Dial(s.addr), "true more")
		r.AwaitLog("another goroutine cannot await")
	})
}
