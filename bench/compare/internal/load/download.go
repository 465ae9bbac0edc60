//go:build linux

package load

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/bench/compare/internal/peer"
)

// downloadPiece is the most that is read before the client turns to its other connections.
const downloadPiece = 256 << 10

// download reads one long reply from /bytes, and checks every byte of it.
type download struct {
	wire         io.ReadWriter
	size, got    int64
	head         []byte // Until it is whole.
	inBody       bool
	buffer, want []byte
	lastRead     time.Time
}

// RunBesideDownload is [Client.Run] for as long as it takes to fetch size bytes from /bytes.
func (c *Client) RunBesideDownload(ctx context.Context, port int, size int64) (results []Result, err error) {
	d := &download{
		size: size, buffer: make([]byte, downloadPiece), lastRead: time.Now(),
		want: bytes.Repeat(peer.Filler, downloadPiece/len(peer.Filler)+1),
	}
	if d.wire, err = c.connect(ctx, Job{Port: port}, unix.EPOLLIN, d); err != nil {
		return nil, err
	}
	if _, err := d.wire.Write(request(fmt.Sprint("/bytes?n=", size))); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	results, err = c.runWhile(ctx, func() bool { return d.got < size && time.Since(d.lastRead) < replyTimeout })
	if err == nil && d.got < size {
		return nil, fmt.Errorf("%w: the download stalled after %d bytes", ErrLost, d.got)
	}
	return results, err
}

func (d *download) receive() error {
	n, err := d.wire.Read(d.buffer)
	if err != nil {
		return readFailure(err)
	}
	body := d.buffer[:n]
	if d.lastRead = time.Now(); !d.inBody {
		d.head = append(d.head, body...)
		if _, body, d.inBody = bytes.Cut(d.head, []byte("\r\n\r\n")); !d.inBody {
			return nil
		}
		if !d.headIsRight() {
			return fmt.Errorf("%w: %.300q", ErrWrongReply, d.head)
		}
	}
	if d.got+int64(len(body)) > d.size || !bytes.HasPrefix(d.want[d.got%int64(len(peer.Filler)):], body) {
		return fmt.Errorf("%w: the download differs after byte %d", ErrWrongReply, d.got)
	}
	d.got += int64(len(body))
	return nil
}

func (d *download) headIsRight() bool {
	reply, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(d.head)), nil)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK && reply.ContentLength == d.size
}
