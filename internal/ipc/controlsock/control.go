// Package controlsock is the socket through which the rota command reaches a running service.
// A connection carries one JSON request and one JSON reply.
package controlsock

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
)

// The commands.
const (
	Status = "status"
	Reload = "reload"
	Scale  = "scale"
)

const (
	maxRequest  = 4 << 10
	maxClients  = 64
	talkTimeout = 5 * time.Second
)

// Request is a command.
type Request struct {
	Command string `json:"command"`
	Workers int    `json:"workers,omitempty"`
}

type reply[S any] struct {
	Problem string `json:"problem,omitempty"`
	Status  S      `json:"status"`
}

// Serve answers on a socket at path until stop is called, which waits for the replies under way.
func Serve[S any](path string, log *slog.Logger, handle func(context.Context, Request) (S, error)) (stop func(), err error) {
	bound, err := listen.Bind(driver.Address{Network: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	// Whoever connects before this is turned away by checkPeer.
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, bound.Close())
	}
	ln := listen.Kept(bound, log)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		var clients errgroup.Group
		for clients.SetLimit(maxClients); ctx.Err() == nil; {
			conn, err := ln.Accept()
			if err != nil {
				pause(ctx) // out of descriptors, or closed
				continue
			}
			clients.Go(func() error { return answer(ctx, conn.(*net.UnixConn), handle) })
		}
		_ = clients.Wait() // a client that left is nobody's concern
	})
	return func() {
		cancel()
		ln.Close()
		running.Wait()
	}, nil
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(100 * time.Millisecond):
	}
}

func answer[S any](ctx context.Context, conn *net.UnixConn, handle func(context.Context, Request) (S, error)) error {
	defer conn.Close()
	// Errors from here on mean that the client has gone, and show in the next read or write.
	_ = conn.SetReadDeadline(time.Now().Add(talkTimeout))
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()

	var request Request
	var r reply[S]
	err := cmp.Or(json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&request), checkPeer(conn))
	if err == nil {
		r.Status, err = handle(ctx, request)
	}
	if err != nil {
		r.Problem = err.Error()
	}
	_ = conn.SetWriteDeadline(time.Now().Add(talkTimeout))
	return json.NewEncoder(conn).Encode(r)
}

// Ask sends a request to the socket at path, and returns the service's status after it.
func Ask[S any](ctx context.Context, path string, request Request) (status S, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return status, fmt.Errorf("no service answers: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	var r reply[S]
	if err = json.NewEncoder(conn).Encode(request); err == nil {
		err = json.NewDecoder(conn).Decode(&r)
	}
	switch {
	case err != nil:
		return status, fmt.Errorf("the service at %s did not reply: %w", path, cmp.Or(context.Cause(ctx), err))
	case r.Problem != "":
		return status, errors.New(r.Problem)
	default:
		return r.Status, nil
	}
}
