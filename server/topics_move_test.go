package server

import (
	"log/slog"
	"strconv"
	"testing"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
)

// arrival is a subscriber that has moved here. It counts the messages that it gets in order.
type arrival struct {
	subscriptions
	next int
}

func (a *arrival) send(m *topicMessage) error {
	if string(m.Data) == strconv.Itoa(a.next) {
		a.next++
	}
	return nil
}

func (*arrival) resumes() bool        { return false }
func (*arrival) backlog() int         { return 0 }
func (*arrival) held() int            { return 0 }
func (*arrival) abort(error)          {}
func (a *arrival) all() subscriptions { return a.subscriptions }

func TestSubscribersThatMoveShareTheMessagesThatTheyMissed(t *testing.T) {
	const subscribers, messages = 200, 2000
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	topics, err := NewTopics(TopicsConfig{Name: t.Name()})
	must(err)
	workerTopics.Store(t.Name(), topics)
	defer workerTopics.Delete(t.Name())
	for n := 1; n <= messages; n++ {
		topics.head = Position{1, uint64(n)}
		topics.record(bus.Message{Moving: true}, "news", []byte(strconv.Itoa(n)))
	}
	loop, err := scheduler.New(scheduler.Config{Logger: slog.New(slog.DiscardHandler)})
	must(err)
	all := make([]arrival, subscribers)
	must(loop.Post(func() {
		before := rig.LiveHeap()
		for i := range all {
			a, seen := &all[i], i%7
			a.next = seen + 1
			if err := a.restore([]movedSubscription{{topics: t.Name(), topic: "news", seen: int64(seen)}}, loop, a, a); err != nil {
				t.Error(err)
			}
		}
		if each := (rig.LiveHeap() - before) / (subscribers * messages); each > 40 {
			t.Errorf("each subscriber holds %d bytes for each message", each)
		}
	}))
	must(loop.Run(t.Context())) // until it has nothing left to send
	for i := range all {
		if all[i].next != messages+1 {
			t.Fatalf("subscriber %d did not get message %d", i, all[i].next)
		}
		if all[i].subscriptions[0].local.kept != nil {
			t.Fatal("messages are still kept")
		}
	}
}
