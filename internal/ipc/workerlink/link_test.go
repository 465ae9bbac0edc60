package workerlink

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"go.uber.org/goleak"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/testing/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func framed(head, body string) string {
	lengths := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(head))), uint32(len(body)))
	return string(lengths) + head + body
}

// A primary outlives many releases. If this fails, the change needs a new version.
func TestFramesOfVersion2(t *testing.T) {
	if f := newFrame(header{Message: Message{Stop: true}}, []byte("hi")); string(f.head)+string(f.body) != "\x00\x00\x00\x0d\x00\x00\x00\x02{\"stop\":true}hi" {
		t.Errorf("the frame is %q and %q", f.head, f.body)
	}
	for text, h := range map[string]header{
		`{"hello":{"oldest":1,"newest":2,"listeners":[{"address":":80","moves":"http"}],"patience":5}}`: {Message: Message{Hello: &Hello{1, 2, []Listener{{":80", "http"}}, 5, nil}}},
		`{"welcome":{"version":1,"id":2,"size":3,"generation":4,"bound":[{"network":"tcp","name":"[::]:80"}],"beat_every":5,"ticket_keys":["AQ=="]}}`: {
			Message: Message{Welcome: &Welcome{1, 2, 3, 4, []Address{{"tcp", "[::]:80"}}, 5, [][]byte{{1}}}},
		},
		`{"ready":{"lag":1,"memory":2}}`:             {Message: Message{Ready: &Beat{Lag: 1, Memory: 2}}},
		`{"beat":{"lag":1,"stuck":true,"memory":2}}`: {Message: Message{Beat: &Beat{1, true, 2}}},
		`{"leave":true}`:                             {Message: Message{Leave: true}},
		`{"ended":{"problem":"x","timed_out":true}}`: {Message: Message{Ended: &Ended{"x", true}}},
		`{"size":3}`:                                                 {Message: Message{Size: 3}},
		`{"ticket_keys":["AQ=="]}`:                                   {Message: Message{TicketKeys: [][]byte{{1}}}},
		`{"unready":true}`:                                           {Message: Message{Unready: true}},
		`{"retire":{"movable":[true,false]}}`:                        {Message: Message{Retire: &Retire{[]bool{true, false}}}},
		`{"hurry":true}`:                                             {Message: Message{Hurry: true}},
		`{"recall_udp":{"listener":1,"number":2}}`:                   {Message: Message{RecallUDP: &UDPSocket{1, 2}}},
		`{"returned_udp":{"listener":1,"number":2}}`:                 {Message: Message{ReturnedUDP: &UDPSocket{1, 2}}},
		`{"serial":7,"letter":{"channel":"c","to":-2,"quiet":true}}`: {Serial: 7, BusMessage: &bus.Message{Channel: "c", To: bus.Everyone, Quiet: true}},
		`{"serial":7,"answer":{"problem":"x","absent":true}}`:        {Serial: 7, BusReply: new(bus.NoRecipient("x"))},
	} {
		if got := string(newFrame(h, nil).head); got != framed(text, "") {
			t.Errorf("wrote %q, want %s", got, text)
		}
		got, body, err := readFrame(iotest.OneByteReader(strings.NewReader(framed(text, "body"))))
		if !reflect.DeepEqual(got, h) || string(body) != "body" || err != nil {
			t.Errorf("%s was read as %+v, %q and %v", text, got, body, err)
		}
	}
}

func TestUnknownFieldsAreIgnored(t *testing.T) {
	h, _, err := readFrame(strings.NewReader(framed(`{"novel":[1],"beat":{"lag":3,"mood":{"a":1}}}`, "")))
	if err != nil || !reflect.DeepEqual(h.Message, Message{Beat: &Beat{Lag: 3}}) {
		t.Errorf("got %+v and %v", h, err)
	}
}

func TestBrokenFramesAreErrors(t *testing.T) {
	for input, want := range map[string]string{
		"\x00\x00\x00":                     "unexpected EOF",
		framed("{}", "body")[:12]:          "unexpected EOF",
		framed("{", ""):                    "JSON",
		"\xff\xff\xff\xff\x00\x00\x00\x01": "claims a header of 4294967295",
		"\x00\x00\x00\x02\xff\xff\xff\xff": "a body of 4294967295",
	} {
		if _, _, err := readFrame(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", input, err, want)
		}
	}
}

func TestNewestCommonVersionIsChosen(t *testing.T) {
	for _, c := range []struct{ oldest, newest, want int }{
		{OldestVersion, NewestVersion, NewestVersion},
		{OldestVersion, NewestVersion + 5, NewestVersion},
		{0, OldestVersion, OldestVersion},
		{NewestVersion + 1, NewestVersion + 2, 0},
		{0, OldestVersion - 1, 0},
	} {
		got, err := (&Hello{Oldest: c.oldest, Newest: c.newest}).Version()
		if got != c.want || (got == 0) != (err != nil && strings.Contains(err.Error(), "restart the service")) {
			t.Errorf("%d to %d gave %d and %v, want %d", c.oldest, c.newest, got, err, c.want)
		}
	}
}

// pair returns a link whose other end passes what it gets to handle and deliver.
func pair(t *testing.T, handle func(Message), deliver bus.Handler) (near, far *Link) {
	a, b := net.Pipe()
	near, far = New(a), New(b)
	go near.Listen(func(Message) {}, nil) //nolint:errcheck // it ends with the test
	go far.Listen(handle, deliver)        //nolint:errcheck // likewise
	t.Cleanup(func() { near.conn.Close() })
	return near, far
}

func TestMessagesArriveInOrderAndFlushWaitsForThem(t *testing.T) {
	const n = 2000
	heard := 0
	near, far := pair(t, func(m Message) {
		if heard++; m.Size != heard {
			t.Errorf("message %d is %d", heard, m.Size)
		}
	}, nil)
	for i := range n {
		near.Send(Message{Size: i + 1})
	}
	near.Flush()
	near.conn.Close()
	if rig.Receive(t, far.Lost()); heard != n {
		t.Errorf("%d arrived", heard)
	}
}

func TestLettersAreAnsweredInAnyOrderOrElseWhenTheLinkIsLost(t *testing.T) {
	replies, answers := make(chan func(), 3), make(chan bus.Reply, 1)
	near, far := pair(t, nil, func(l bus.Message, done func(bus.Reply)) {
		replies <- func() { done(bus.Reply{Body: l.Body, Problem: strings.Repeat("\x00", maxHeader)}) }
	})
	for _, body := range []string{"a", "b"} {
		near.Forward(bus.Message{Body: []byte(body)}, func(a bus.Reply) {
			if !a.Absent && string(a.Body) != body {
				t.Errorf("%q got the answer to %q", body, a.Body)
			}
			answers <- a
		})
	}
	rig.Receive(t, replies)
	rig.Receive(t, replies)()
	if a := rig.Receive(t, answers); !bytes.Equal(a.Body, []byte("b")) || len(a.Problem) != maxProblem {
		t.Errorf("the answer is %q, with a problem of %d bytes", a.Body, len(a.Problem))
	}
	far.conn.Close()
	pending := rig.Receive(t, answers)
	near.Forward(bus.Message{}, func(a bus.Reply) { answers <- a })
	if late := rig.Receive(t, answers); !pending.Absent || !late.Absent {
		t.Errorf("after the loss the answers are %+v and %+v", pending, late)
	}
}

func TestFlushReturnsOnceThePeerHasGone(t *testing.T) {
	a, b := net.Pipe()
	l := New(a)
	l.Send(Message{Stop: true})
	b.Close()
	l.Flush()
	if err := l.Listen(nil, nil); !errors.Is(err, io.EOF) {
		t.Errorf("Listen gave %v", err)
	}
}
