package server

import (
	"reflect"
	"sync"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/wire/http1"
)

// sharedSize is the size from which subscribers share a message. A smaller one is
// cheaper to copy, as it then leaves in one piece with its neighbours.
const sharedSize = buffer.ChunkSize

// publication is a message on its way to subscribers.
type publication struct {
	data   []byte
	frames *sync.Map // of *buffer.Shared, by kind of framing; nil if it is not shared
}

func newPublication(data []byte) publication {
	if len(data) < sharedSize {
		return publication{data: data}
	}
	return publication{data, new(sync.Map)}
}

func (p publication) isShared() bool { return p.frames != nil }

// framed returns p as framing sends it, which it works out once for all loops. owner
// stands in for a framing that cannot be compared with others. Without a framing, p is sent as it is.
func (p publication) framed(framing frameAppender, owner any) (*buffer.Shared, error) {
	kind := owner
	if framing == nil || reflect.ValueOf(framing).Comparable() {
		kind = framing
	}
	frame, found := p.frames.Load(kind)
	if found {
		return frame.(*buffer.Shared), nil
	}
	text := p.data
	if framing != nil {
		const headroom = 32 // for most framings' headers
		var err error
		text, err = framing.Append(make([]byte, 0, len(p.data)+headroom), p.data)
		if err != nil {
			return nil, err
		}
	}
	frame, _ = p.frames.LoadOrStore(kind, buffer.Share(text))
	return frame.(*buffer.Shared), nil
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
