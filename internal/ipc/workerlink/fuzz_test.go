package workerlink

import (
	"bytes"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/rota/rota/internal/ipc/bus"
)

// FuzzFrame checks that any bytes give an error or a frame, and that a frame means the same once it is passed on.
func FuzzFrame(f *testing.F) {
	for _, h := range []header{
		{Message: Message{Hello: &Hello{Oldest: 1, Newest: 2, Listeners: []Listener{{Address: ":80"}}}}},
		{Message: Message{Welcome: &Welcome{Version: 1, Bound: []Address{{"tcp", "[::]:80"}}, TicketKeys: [][]byte{{1}}}}},
		{Serial: 7, BusMessage: &bus.Message{Channel: "a", To: bus.Everyone}},
		{Serial: 7, BusReply: &bus.Reply{Problem: "no"}},
	} {
		f.Add(wireOf(newFrame(h, []byte("body"))))
	}
	f.Add([]byte("\xff\xff\xff\xff\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h, body, err := readFrame(bytes.NewReader(data))
		if err != nil {
			return
		}
		wire := wireOf(newFrame(h, body))
		h, body, err = readFrame(iotest.OneByteReader(bytes.NewReader(wire)))
		if again := wireOf(newFrame(h, body)); err != nil || !bytes.Equal(again, wire) {
			t.Errorf("%q became %q, %v", wire, again, err)
		}
	})
}

func wireOf(f frame) []byte { return slices.Concat(f.head, f.body) }
