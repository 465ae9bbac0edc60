package sim

import (
	"context"
	"net"
	"os"
	"time"

	"github.com/rota/rota/internal/driver"
)

// Client is a blocking connection, like a [net.TCPConn].
type Client struct {
	*end
	readBy, writeBy time.Time
	resetOnClose    bool
}

var _ net.Conn = (*Client)(nil)

// Connect dials to for a test's goroutines.
func (n *Network) Connect(to driver.Address) (*Client, error) {
	socket, err := n.Dial(context.Background(), to)
	if err != nil {
		return nil, err
	}
	return &Client{end: socket.(*end)}, nil
}

func (c *Client) Read(p []byte) (int, error) {
	defer c.lock()()
	for {
		if n, err := c.read(p); n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		if err := c.wait(c.readBy); err != nil {
			return 0, err
		}
	}
}

func (c *Client) Write(p []byte) (written int, err error) {
	defer c.lock()()
	for written < len(p) && err == nil {
		var n int
		if n, err = c.write(p[written:]); n == 0 && err == nil {
			err = c.wait(c.writeBy)
		}
		written += n
	}
	return written, err
}

func (c *Client) wait(deadline time.Time) error {
	if !deadline.IsZero() {
		if !time.Now().Before(deadline) {
			return os.ErrDeadlineExceeded
		}
		defer time.AfterFunc(time.Until(deadline), func() { c.change(func() {}) }).Stop()
	}
	c.changed.Wait()
	return nil
}

func (c *Client) change(apply func()) {
	defer c.lock()()
	apply()
	c.changed.Broadcast()
}

// Close implements [net.Conn].
func (c *Client) Close() error {
	c.change(func() { c.close(c.resetOnClose) })
	return nil
}

// SetLinger with 0 makes Close send a reset.
func (c *Client) SetLinger(seconds int) error {
	c.change(func() { c.resetOnClose = seconds == 0 })
	return nil
}

// SetDeadline implements [net.Conn].
func (c *Client) SetDeadline(t time.Time) error {
	c.change(func() { c.readBy, c.writeBy = t, t })
	return nil
}

// SetReadDeadline implements [net.Conn].
func (c *Client) SetReadDeadline(t time.Time) error {
	c.change(func() { c.readBy = t })
	return nil
}

// SetWriteDeadline implements [net.Conn].
func (c *Client) SetWriteDeadline(t time.Time) error {
	c.change(func() { c.writeBy = t })
	return nil
}
