//go:build linux

package load

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// bodySizes run from a part of one read to several.
var bodySizes = []int{16, 200, 3_000, 70_000}

// caller is a connection whose requests alternate between GET /whoami and POST /echo.
type caller struct {
	Conn
	replies *bufio.Reader
	owner   int  // The PID in its last reply from /whoami.
	closing bool // Whether the last reply said that the server would close.
}

// call makes the nth request of the series.
func (c *caller) call(n int) error {
	if n%2 == 1 {
		return c.echo(bodySizes[n/2%len(bodySizes)])
	}
	body, err := c.exchange(request("/whoami"))
	if err != nil {
		return err
	}
	var identity struct{ PID int }
	if err := json.Unmarshal(body, &identity); err != nil || identity.PID <= 0 {
		return fmt.Errorf("%w: %.100q names no process", ErrWrongReply, body)
	}
	c.owner = identity.PID
	return nil
}

func (c *caller) echo(size int) error {
	sent := make([]byte, size)
	_, _ = rand.Read(sent) // So that no other request's reply can pass for this one's.
	message := append(fmt.Appendf(nil, "POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", size), sent...)
	// Two writes let a server meet a request that has only partly arrived.
	cut := 1 + int(sent[0])*(len(message)-1)/256
	body, err := c.exchange(message[:cut], message[cut:])
	if err == nil && !bytes.Equal(body, sent) {
		return fmt.Errorf("%w: the echo of %d bytes differs, and has %d", ErrWrongReply, size, len(body))
	}
	return err
}

func (c *caller) exchange(parts ...[]byte) ([]byte, error) {
	if err := c.tcp.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return nil, err
	}
	for _, part := range parts {
		if _, err := c.tcp.Write(part); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrLost, err)
		}
	}
	reply, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	if c.closing = reply.Close; reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%w: %d %.100q", ErrWrongReply, reply.StatusCode, body)
	}
	return body, nil
}
