package primary

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/topiclog"
)

// The history's bounds count a topic's name once, so a message must not keep its own copy alive.
func TestHistoryKeepsAMessageWithoutTheBodyThatBroughtIt(t *testing.T) {
	r, topic := newMessageRouter(nil), strings.Repeat("n", 1<<10)
	body := func() weak.Pointer[byte] {
		msg := bus.Message{
			Channel: "topics", Body: topiclog.EncodeMessage(topic, []byte("data")),
			Keep: &topiclog.Limits{Messages: 1, Bytes: 4, Age: time.Hour, TotalBytes: 1 << 20},
		}
		r.number(&msg)
		return weak.Make(&msg.Body[0])
	}()
	runtime.GC()
	if body.Value() != nil {
		t.Error("the body is still alive")
	}
	if kept := r.sequences["topics"].history.Read(topic, 0, math.MaxInt).Entries; len(kept) != 1 || string(kept[0].Data) != "data" {
		t.Errorf("the history has %+v", kept)
	}
}

func TestWorkerThatJoinsGetsTheLatestMessagesOfAMove(t *testing.T) {
	r := newMessageRouter(nil)
	publish := func(count, size int) {
		for range count {
			r.broadcast(bus.Message{Channel: "topics", To: bus.Everyone, Quiet: true, Numbered: true, Body: make([]byte, size)}, func(bus.Reply) {})
		}
	}
	// The first number comes without a body.
	want := func(when string, numbers ...int64) {
		t.Helper()
		var got []int64
		r.sendNumbers(func(m bus.Message, _ func(bus.Reply)) {
			if isMessage := len(got) > 0; m.Moving != isMessage || len(m.Body) > 0 != isMessage || m.Numbered {
				t.Errorf("%s: number %d has %d bytes, and Moving is %v", when, m.Number, len(m.Body), m.Moving)
			}
			got = append(got, m.Number)
		})
		if !slices.Equal(got, numbers) {
			t.Errorf("%s: got %v, want %v", when, got, numbers)
		}
	}
	publish(2, 10)
	want("before a move", 2)
	r.draining = true
	publish(2, 10)
	want("during it", 2, 3, 4)
	publish(3, mostRecent/3)
	want("past the bound", 5, 6, 7)
	publish(1, mostRecent)
	want("after one that is too large", 8)
	publish(1, 10)
	r.draining = false
	publish(1, 10)
	want("after it", 10)
}
