package h2std

import (
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/server/internal/exchange"
)

// writeQuantum is how much a stream must take within the write timeout.
const writeQuantum = 32 << 10

var errStreamClosed = errors.New("the client closed the HTTP/2 stream")

// outputBatch is the output that the loop hands to a stream's goroutine at one time.
type outputBatch struct {
	heads     []responseHead
	body      *buffer.Bytes
	trailer   []exchange.Field
	begun     bool // the final head is in this batch or an earlier one
	last, cut bool
}

type responseHead struct {
	status int
	header http.Header
}

// ServeHTTP is a stream's goroutine. It only writes what the request's task sends it, and
// outlasts that task, so that net/http's bound on streams also bounds handlers.
func (c *conn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := newStream(c, r)
	if !x.onLoop(x.begin) {
		panic(http.ErrAbortHandler)
	}
	timeout := x.owner.service.Cfg.WriteTimeout
	// A deadline that was set after the stream's end would keep the connection in memory.
	defer func() { x.timeout.release(r.Context().Err() != nil) }()
	for gone := r.Context().Done(); ; {
		select {
		case <-gone:
			gone = nil
			x.onLoop(func() { x.fail(errStreamClosed) })
		case batch := <-x.batches:
			err := batch.write(w, func() { x.timeout.restart(w, timeout) })
			if !batch.last || batch.cut {
				x.timeout.release(true)
			}
			if err != nil && batch.body != nil {
				// net/http may still be sending from the buffer, so it must not be reused for another client.
				batch.body = buffer.Append(nil, batch.body.B)
			}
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

func (b *outputBatch) write(w http.ResponseWriter, restartTimeout func()) error {
	restartTimeout()
	for _, head := range b.heads {
		clear(w.Header())
		maps.Copy(w.Header(), head.header)
		w.WriteHeader(head.status)
	}
	if b.body != nil {
		for piece := range slices.Chunk(b.body.B, writeQuantum) {
			if _, err := w.Write(piece); err != nil {
				return err
			}
			if len(piece) == writeQuantum {
				restartTimeout()
			}
		}
	}
	for _, f := range b.trailer {
		w.Header().Add(http.TrailerPrefix+http.CanonicalHeaderKey(f.Name), f.Value)
	}
	if b.last && !b.cut {
		return nil // net/http sends the rest with the end of the stream
	}
	if !b.begun {
		return nil // a flush would send a status
	}
	return http.NewResponseController(w).Flush()
}
