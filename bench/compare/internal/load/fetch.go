//go:build linux

package load

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Reply is a response that was read whole.
type Reply struct {
	Status int
	Body   string
	Took   time.Duration
	Close  bool // Whether it said that the server would close.
}

// Get makes one request on a new connection, and waits for the reply until ctx ends.
func Get(ctx context.Context, port int, path string) (Reply, error) {
	c, err := Dial(ctx, port)
	if err != nil {
		return Reply{}, err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	return c.exchange(bytes.NewReader(request(path)))
}

// Upload sends a POST of size bytes, and waits for the reply until ctx ends.
func (c Conn) Upload(ctx context.Context, path string, body io.Reader, size int64) (Reply, error) {
	defer context.AfterFunc(ctx, c.Close)()
	return c.exchange(bytes.NewReader(postHead(path, size)), io.LimitReader(body, size))
}

func postHead(path string, size int64) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", path, size)
}

// exchange writes the parts of a request one after another, and reads the reply.
func (c Conn) exchange(parts ...io.Reader) (Reply, error) {
	start := time.Now()
	for _, part := range parts {
		if _, err := io.Copy(c.tcp, part); err != nil {
			return Reply{}, fmt.Errorf("%w: %w", ErrLost, err)
		}
	}
	buffered := bufio.NewReader(c.tcp)
	response, err := http.ReadResponse(buffered, nil)
	if err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrLost, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrLost, err)
	}
	if buffered.Buffered() > 0 {
		return Reply{}, fmt.Errorf("%w: bytes after its end", ErrWrongReply)
	}
	return Reply{response.StatusCode, string(body), time.Since(start), response.Close}, nil
}

// Expect returns ErrWrongReply unless r is a 200 with this body.
func (r Reply) Expect(body string) error {
	if r.Status != http.StatusOK || r.Body != body {
		return fmt.Errorf("%w: %d %.100q", ErrWrongReply, r.Status, r.Body)
	}
	return nil
}

// AskToTheEnd sends a GET in HTTP/1.0, so that the reply is all that follows on c.
func (c Conn) AskToTheEnd(path string) error {
	_, err := c.tcp.Write(bytes.Replace(request(path), []byte("HTTP/1.1"), []byte("HTTP/1.0"), 1))
	return err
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
