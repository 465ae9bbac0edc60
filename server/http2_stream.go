package server

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/rota/rota/internal/buffer"
	"github.com/rota/rota/internal/seam"
)

// http2Piece is how much a stream must take within the write timeout.
const http2Piece = 32 << 10

var errStreamClosed = errors.New("the client closed the HTTP/2 stream")

// http2Batch is the output that the loop hands to a stream's goroutine at one time.
type http2Batch struct {
	heads     []http2Head
	body      *buffer.Bytes
	trailer   []field
	begun     bool // the final head is in this batch or an earlier one
	last, cut bool
}

type http2Head struct {
	status int
	header http.Header
}

// ServeHTTP is a stream's goroutine. It only writes what the request's task sends it, and
// outlasts that task, so that net/http's bound on streams also bounds handlers.
func (c *http2Conn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := newHTTP2Exchange(c, r)
	if !x.onLoop(x.begin) {
		panic(http.ErrAbortHandler)
	}
	timeout := seam.Open(x.loop).Config().WriteTimeout
	defer func() {
		if r.Context().Err() != nil { // a deadline that was set after the stream's end would keep the connection in memory
			_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // HTTP/2's cannot fail
		}
	}()
	for gone := r.Context().Done(); ; {
		select {
		case <-gone:
			gone = nil
			x.onLoop(func() { x.fail(errStreamClosed) })
		case batch := <-x.batches:
			err := batch.write(w, timeout)
			// A loop that has ended, as after the drain timeout, will send no last batch.
			if heard := x.onLoop(func() { x.written(batch, err) }); batch.cut || !heard && !batch.last {
				panic(http.ErrAbortHandler) // which resets the stream
			}
			if batch.last {
				return
			}
		}
	}
}

func (b *http2Batch) write(w http.ResponseWriter, timeout time.Duration) error {
	control := http.NewResponseController(w)
	allow := func(deadline time.Time) { _ = control.SetWriteDeadline(deadline) } // HTTP/2's cannot fail
	allow(time.Now().Add(timeout))
	for _, head := range b.heads {
		clear(w.Header())
		maps.Copy(w.Header(), head.header)
		w.WriteHeader(head.status)
	}
	if b.body != nil {
		for piece := range slices.Chunk(b.body.B, http2Piece) {
			if _, err := w.Write(piece); err != nil {
				return err
			}
			if len(piece) == http2Piece {
				allow(time.Now().Add(timeout))
			}
		}
	}
	for _, f := range b.trailer {
		w.Header().Add(http.TrailerPrefix+http.CanonicalHeaderKey(f.name), f.value)
	}
	if b.last && !b.cut {
		return nil // net/http sends the rest with the end of the stream
	}
	defer allow(time.Time{})
	if !b.begun {
		return nil // a flush would send a status
	}
	return control.Flush()
}
