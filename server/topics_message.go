package server

import (
	"reflect"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/server/internal/published"
)

// publication is a message on its way to subscribers.
type publication struct {
	data   []byte
	frames *published.Frames // nil if it is for one subscriber
}

func newPublication(data []byte) publication { return publication{data, new(published.Frames)} }

// isShared reports whether p is large enough for subscribers' outputs to refer to one copy of it.
func (p publication) isShared() bool { return p.frames != nil && len(p.data) >= published.SharedSize }

// framed returns p as framing sends it, which it works out once for all loops. owner
// stands in for a framing that cannot be compared with others. Without a framing, p is sent as it is.
func (p publication) framed(framing frameAppender, owner any) (*buffer.Shared, error) {
	kind := framingKind{owner}
	if framing == nil || reflect.ValueOf(framing).Comparable() {
		kind.framing = framing
	}
	return published.Frame(p.frames, kind, func() (*buffer.Shared, error) {
		if framing == nil {
			return buffer.Share(p.data), nil
		}
		const headroom = 32 // for most framings' headers
		text, err := framing.Append(make([]byte, 0, len(p.data)+headroom), p.data)
		return buffer.Share(text), err
	})
}

type framingKind struct{ framing any }

// writePublished queues p as one frame. It is loop-only, and never awaits.
func (c *Conn[S]) writePublished(p publication) error {
	h := c.service
	if h.layer.WritePublished != nil {
		return h.layer.WritePublished(c, p.data, p.frames)
	}
	// Comparing framings is slow, so only a handler's first subscriber does it.
	frame, err := published.Frame(p.frames, h.TCPHandler, func() (*buffer.Shared, error) { return p.framed(h.Framing, h.TCPHandler) })
	if err != nil {
		return err
	}
	return published.Write(c.raw, frame)
}

// frameAppender is the half of a [Framing] that writes.
type frameAppender interface {
	Append(dst, frame []byte) ([]byte, error)
}

// eventFraming sends a message as an event's data, and that as a chunk if the response has them.
type eventFraming struct{ chunked bool }

func (f eventFraming) Append(dst, message []byte) ([]byte, error) {
	event := Event{Data: string(message)}
	if !f.chunked {
		return event.append(dst), nil
	}
	text := event.append(nil)
	return append(append(http1.AppendChunkSize(dst, len(text)), text...), "\r\n"...), nil
}
