package h2std

import "net"

const (
	http2FrameHeader = 9
	// The frame types and the flag that matter here.
	http2Headers, http2PushPromise, http2GoAway, http2Continuation = 1, 5, 7, 9
	http2EndHeaders                                                = 4
)

// http2Notice is a GOAWAY that names the highest possible stream, and no error.
var http2Notice = []byte{0, 0, 8, http2GoAway, 0, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0}

// noticeConn slips that notice in between the frames that net/http writes. net/http's own
// GOAWAY drops the requests that are on the wire. After a notice there are none (RFC 9113 §6.8).
type noticeConn struct {
	net.Conn

	lock     chan struct{} // a lock that is held while blocked, which a virtual clock could not wait out in a mutex
	header   []byte        // of the frame being written, as far as it has come
	left     int           // of its payload
	between  bool          // no frame or header block is open, and the first frame has passed
	due      bool
	needless bool // a GOAWAY was sent, and a later one must not name a higher stream
}

// giveNotice blocks while the client is behind.
func (c *noticeConn) giveNotice() {
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	c.due = true
	c.sendIfDue()
}

func (c *noticeConn) sendIfDue() {
	if c.due && c.between && !c.needless {
		c.needless = true
		_, _ = c.Conn.Write(http2Notice) // net/http's next call fails too
	}
}

func (c *noticeConn) Write(p []byte) (int, error) {
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	n, err := c.Conn.Write(p)
	c.follow(p[:n])
	if err == nil {
		c.sendIfDue()
	}
	return n, err
}

func (c *noticeConn) follow(p []byte) {
	for len(p) > 0 {
		c.between = false
		if missing := min(http2FrameHeader-len(c.header), len(p)); missing > 0 {
			c.header, p = append(c.header, p[:missing]...), p[missing:]
			if len(c.header) < http2FrameHeader {
				return
			}
			c.left = int(c.header[0])<<16 | int(c.header[1])<<8 | int(c.header[2])
		}
		passed := min(c.left, len(p))
		c.left, p = c.left-passed, p[passed:]
		if c.left > 0 {
			return
		}
		kind, flags := c.header[3], c.header[4]
		inBlock := (kind == http2Headers || kind == http2PushPromise || kind == http2Continuation) && flags&http2EndHeaders == 0
		c.header, c.between, c.needless = c.header[:0], !inBlock, c.needless || kind == http2GoAway
	}
}
