//go:build linux

package load

import (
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

// trafficConn is a connection whose requests alternate between GET /whoami and POST /echo.
type trafficConn struct {
	Conn
	owner   int  // The PID in its last reply from /whoami.
	closing bool // Whether the last reply said that the server would close.
}

// call makes the nth request of the series.
func (c *trafficConn) call(n int) error {
	if n%2 == 1 {
		return c.echo(bodySizes[n/2%len(bodySizes)])
	}
	body, err := c.fetch(bytes.NewReader(request("/whoami")))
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

func (c *trafficConn) echo(size int) error {
	sent := make([]byte, size)
	_, _ = rand.Read(sent) // So that no other request's reply can pass for this one's.
	message := append(postHead("/echo", int64(size)), sent...)
	// Two writes let a server meet a request that has only partly arrived.
	cut := 1 + int(sent[0])*(len(message)-1)/256
	body, err := c.fetch(bytes.NewReader(message[:cut]), bytes.NewReader(message[cut:]))
	if err == nil && !bytes.Equal(body, sent) {
		return fmt.Errorf("%w: the echo of %d bytes differs, and has %d", ErrWrongReply, size, len(body))
	}
	return err
}

func (c *trafficConn) fetch(parts ...io.Reader) ([]byte, error) {
	if err := c.tcp.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return nil, err
	}
	reply, err := c.exchange(parts...)
	c.closing = reply.Close
	if err == nil && reply.Status != http.StatusOK {
		err = fmt.Errorf("%w: %d %.100q", ErrWrongReply, reply.Status, reply.Body)
	}
	return []byte(reply.Body), err
}
