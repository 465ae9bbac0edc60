//go:build linux

package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// IdleSet is a set of connections that each had one reply and went idle.
type IdleSet struct {
	Port    int
	Path    string
	HTTP2   bool
	Sources []Source // The addresses to connect from, in turn. The default is manySources of them.
	conns   conns
}

// GrowTo opens connections until there are size of them.
// Cancelling ctx stops it; those opened stay in the set until Close.
func (c *IdleSet) GrowTo(ctx context.Context, size int) error {
	return c.conns.growTo(ctx, size, func(i int) (Conn, error) {
		job := Job{Port: c.Port, Path: c.Path, HTTP2: c.HTTP2, source: nthSource(i)}
		if len(c.Sources) > 0 {
			job.source = c.Sources[i%len(c.Sources)]
		}
		conn, err := open(ctx, job)
		if err == nil {
			_, err = conn.Ask(c.Path)
		}
		if err != nil {
			err = fmt.Errorf("connection %d of %d: %w", i+1, size, err)
		}
		return conn, err
	})
}

// Check asks again on every connection: a server that dropped some would
// otherwise seem to hold them cheaply.
func (c *IdleSet) Check() error {
	return inParallel(context.Background(), 0, len(c.conns), func(i int) error {
		if _, err := c.conns[i].Ask(c.Path); err != nil {
			return fmt.Errorf("idle connection %d: %w", i+1, err)
		}
		return nil
	})
}

// Answering asks again on every connection, and counts those that answer and are not told to close.
func (c *IdleSet) Answering() int {
	var count atomic.Int64
	_ = inParallel(context.Background(), 0, len(c.conns), func(i int) error { // It is given no error.
		if reply, err := c.conns[i].Ask(c.Path); err == nil && !bytes.Contains(bytes.ToLower(reply), []byte("\r\nconnection: close")) {
			count.Add(1)
		}
		return nil
	})
	return int(count.Load())
}

// Request sends a GET on every connection, and reads nothing.
func (c *IdleSet) Request(path string) error {
	for _, conn := range c.conns {
		deadlineErr := conn.tcp.SetDeadline(time.Time{})
		_, err := conn.tcp.Write(request(path))
		if err := errors.Join(deadlineErr, err); err != nil {
			return fmt.Errorf("%w: %w", ErrLost, err)
		}
	}
	return nil
}

// Established counts the connections that the server has kept.
func (c *IdleSet) Established() (count int) {
	for _, conn := range c.conns {
		if conn.Established() == nil {
			count++
		}
	}
	return count
}

// Close resets every connection.
func (c *IdleSet) Close() {
	c.conns.close()
	c.conns = nil
}
