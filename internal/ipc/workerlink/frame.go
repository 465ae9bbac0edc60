package workerlink

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/rota/rota/internal/ipc/bus"
)

const maxHeader = 1 << 20

// frame keeps its body apart, which all recipients of a broadcast share.
type frame struct{ head, body []byte }

func newFrame(h header, body []byte) frame {
	text, _ := json.Marshal(h) // none of its types can fail
	head := binary.BigEndian.AppendUint32(make([]byte, 0, 8+len(text)), uint32(len(text)))
	head = binary.BigEndian.AppendUint32(head, uint32(len(body)))
	return frame{append(head, text...), body}
}

func readFrame(r io.Reader) (h header, body []byte, err error) {
	var lengths [8]byte
	if _, err := io.ReadFull(r, lengths[:]); err != nil {
		return h, nil, err
	}
	headSize, bodySize := binary.BigEndian.Uint32(lengths[:]), binary.BigEndian.Uint32(lengths[4:])
	if headSize > maxHeader || bodySize > bus.MaxBody {
		return h, nil, fmt.Errorf("a frame claims a header of %d bytes and a body of %d", headSize, bodySize)
	}
	data := make([]byte, headSize+bodySize)
	if _, err := io.ReadFull(r, data); err != nil {
		return h, nil, err
	}
	return h, data[headSize:], json.Unmarshal(data[:headSize], &h)
}
