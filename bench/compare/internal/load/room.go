//go:build linux

package load

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// Room is a set of WebSockets to a server that sends each message from one of them to all of them.
type Room struct {
	Port       int
	Compressed bool

	conns conns
	sent  int
	input *bufio.Reader
	known []byte // The current message's bytes on the wire, as last checked in full.
}

// GrowTo opens connections until there are size of them.
// Cancelling ctx stops it; those opened stay in the room until Close.
func (r *Room) GrowTo(ctx context.Context, size int) error {
	path := WebSocket
	if r.Compressed {
		path = CompressedWebSocket
	}
	return r.conns.growTo(ctx, size, func(i int) (Conn, error) {
		conn, err := open(ctx, Job{Port: r.Port, Path: path, source: nthSource(i)})
		if err == nil {
			err = conn.ping() // A server may answer the upgrade before it has added the connection to its room.
		}
		return conn, err
	})
}

// Broadcast sends messages for a time, and at least one. Each waits until every connection has had the
// last, so no server can put two in one write. The result counts deliveries, and size is their mean on the wire.
func (r *Room) Broadcast(ctx context.Context, duration time.Duration) (result Result, size float64, err error) {
	var received int
	for start := time.Now(); result.Replies == 0 || result.Elapsed < duration; result.Elapsed = time.Since(start) {
		r.sent++
		message, sender := quotes(r.sent), r.conns[0].tcp
		deadlineErr := sender.SetDeadline(time.Now().Add(replyTimeout))
		if _, err := sender.Write(textFrame(message, r.Compressed)); err != nil || deadlineErr != nil {
			return Result{}, 0, fmt.Errorf("%w: %w", ErrLost, errors.Join(err, deadlineErr))
		}
		r.known = nil
		for i, conn := range r.conns {
			if err := r.receive(conn, message); err != nil {
				return Result{}, 0, fmt.Errorf("message %d, connection %d: %w", r.sent, i+1, err)
			}
			received += len(r.known)
		}
		if err := ctx.Err(); err != nil {
			return Result{}, 0, err
		}
		result.Replies += int64(len(r.conns))
	}
	return result, float64(received) / float64(result.Replies), nil
}

// receive checks one delivery. Bytes that equal those of a checked one need not be inflated again.
func (r *Room) receive(conn Conn, message []byte) error {
	if r.input == nil {
		r.input = bufio.NewReader(nil)
	}
	r.input.Reset(conn.tcp)
	deadlineErr := conn.tcp.SetDeadline(time.Now().Add(conn.timeout))
	if _, err := r.input.Peek(1); err != nil || deadlineErr != nil {
		return fmt.Errorf("%w: %w", ErrLost, errors.Join(err, deadlineErr))
	}
	if arrived, _ := r.input.Peek(r.input.Buffered()); bytes.Equal(arrived, r.known) {
		return nil
	}
	var raw bytes.Buffer
	err := checkText(io.TeeReader(r.input, &raw), message, r.Compressed)
	if err == nil && r.input.Buffered() > 0 {
		err = errors.New("more follows the message")
	}
	if err != nil {
		return fmt.Errorf("%w: %w: %.300q", ErrWrongReply, err, raw.Bytes())
	}
	r.known = raw.Bytes()
	return nil
}

// Close resets every connection.
func (r *Room) Close() {
	r.conns.close()
	r.conns = nil
}
