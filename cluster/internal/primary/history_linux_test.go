package primary

import (
	"math"
	"runtime"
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
