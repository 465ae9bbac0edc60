//go:build linux

package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// Reply is a response that was read whole.
type Reply struct {
	Status int
	Body   string
	Took   time.Duration
}

// Request sends a GET, and reads nothing.
func (c Conn) Request(path string) error {
	_, err := c.tcp.Write(request(path))
	return err
}

// Fetch sends a GET, and waits for the reply until ctx ends.
func (c Conn) Fetch(ctx context.Context, path string) (Reply, error) {
	return c.exchange(ctx, func() error { return c.Request(path) })
}

// Upload is Fetch for a POST of size bytes.
func (c Conn) Upload(ctx context.Context, path string, body io.Reader, size int64) (Reply, error) {
	return c.exchange(ctx, func() error {
		_, err := fmt.Fprintf(c.tcp, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", path, size)
		if err == nil {
			_, err = io.CopyN(c.tcp, body, size)
		}
		return err
	})
}

func (c Conn) exchange(ctx context.Context, send func() error) (Reply, error) {
	defer context.AfterFunc(ctx, c.Close)()
	start := time.Now()
	if err := send(); err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrLost, err)
	}
	response, err := http.ReadResponse(bufio.NewReader(c.tcp), nil)
	if err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrLost, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrLost, err)
	}
	return Reply{response.StatusCode, string(body), time.Since(start)}, nil
}

// Expect returns ErrWrongReply unless r is a 200 with this body.
func (r Reply) Expect(body string) error {
	if r.Status != http.StatusOK || r.Body != body {
		return fmt.Errorf("%w: %d %.100q", ErrWrongReply, r.Status, r.Body)
	}
	return nil
}

// Download copies what the server sends to w, at rate bytes a second, until the server's FIN or ctx's end.
func (c Conn) Download(ctx context.Context, w io.Writer, rate float64) error {
	defer context.AfterFunc(ctx, c.Close)()
	for start, total := time.Now(), 0.0; ; {
		n, err := io.CopyN(w, c.tcp, 1<<20)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: %w", ErrLost, err)
		}
		total += float64(n)
		time.Sleep(time.Duration(total/rate*float64(time.Second)) - time.Since(start))
	}
}

// Paced is an open loop: it starts a GET at every interval, whether or not earlier
// ones were answered, on an idle connection or else a new one. It returns all the replies.
func Paced(ctx context.Context, port int, path string, interval, duration time.Duration) ([]Reply, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	replies := make([]Reply, max(duration/interval, 1))
	idle := make(chan Conn, len(replies))
	fetch := func(reply *Reply) (err error) {
		var conn Conn
		select {
		case conn = <-idle:
		default:
			if conn, err = Dial(ctx, port); err != nil {
				return err
			}
		}
		*reply, err = conn.Fetch(ctx, path)
		idle <- conn
		return err
	}
	var requests sync.WaitGroup
	for i, start := 0, time.Now(); i < len(replies) && ctx.Err() == nil; i++ {
		time.Sleep(time.Duration(i)*interval - time.Since(start))
		requests.Go(func() {
			if err := fetch(&replies[i]); err != nil {
				fail(err)
			}
		})
	}
	requests.Wait()
	for len(idle) > 0 {
		(<-idle).Close()
	}
	return replies, context.Cause(ctx)
}
