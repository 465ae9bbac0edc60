package server_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// twoInstances runs test on the simulator, where every sleep is virtual.
func twoInstances(t *testing.T, cfg server.TopicsConfig, test func(broker *memoryBroker, a, b *topicSite)) {
	tcpVirtual(t, func(r *rig.Rig) {
		broker := newMemoryBroker()
		cfg.Broker = broker
		r.Cleanup(func() { time.Sleep(time.Minute) }) // for the last reads to end
		test(broker, topicStart(r, 2, cfg), topicStart(r, 2, cfg))
	})
}

func TestBrokerIsWatchedOnlyForTopicsWithSubscribersWhoAreCounted(t *testing.T) {
	twoInstances(t, server.TopicsConfig{}, func(broker *memoryBroker, a, b *topicSite) {
		clients := []topicClient{a.subscribe("TCP", "news news=own"), a.subscribe("TCP", "other"), a.subscribe("TCP", "other")}
		clients[0].want("own")
		time.Sleep(time.Second)
		a.publish("other", "from a", 2)
		time.Sleep(time.Second)
		b.publish("other", "from b", 1)
		b.publish("nobody's", "", 0)
		clients[1].want("from a", "from b")
		for _, c := range clients {
			c.Close()
		}
		time.Sleep(time.Second)
		broker.change(func() {
			if len(broker.watches) > 0 {
				a.Errorf("%v are still watched", broker.watches)
			}
		})
	})
}

func TestBrokerThatReturnsLetsSubscribersCatchUpOrTellsOfTheGap(t *testing.T) {
	twoInstances(t, keeping(20), func(broker *memoryBroker, a, b *topicSite) {
		c, plain := a.resume("events", "news", ""), a.subscribe("WebSocket", "news")
		c.want("start")
		missing := func(n int) (messages []string) {
			broker.change(func() { broker.deaf = true })
			for i := range n {
				messages = append(messages, topicNumbered(i, 1))
			}
			b.store("news", messages...)
			broker.change(func() { broker.deaf = false })
			return messages
		}
		messages := missing(20)
		c.want(messages...)
		plain.want(messages...)

		messages = missing(21)
		c.want("gap")
		c.want(messages[1:]...)
		a.wantEnded(server.ErrTopicGap)

		broker.change(func() { broker.deaf = true; clear(broker.topics) }) // a restart
		b.store("news", "first of a new epoch")
		ahead := b.resume("TCP", "news", server.FromOldest)
		ahead.want("start", "first of a new epoch")
		ahead.reconnect(a) // which has yet to learn of the restart
		c.want("gap", "first of a new epoch")
		broker.change(func() { broker.deaf = false })
		b.store("news", "second")
		c.want("second")
		ahead.want("second")
	})
}

func TestBrokerThatIsDownFailsPublishersAndHoldsSubscribers(t *testing.T) {
	lost := make(chan string, 1)
	cfg := server.TopicsConfig{OnLost: func(topic string, message []byte, _ error) { lost <- topic + " " + string(message) }}
	twoInstances(t, cfg, func(broker *memoryBroker, a, b *topicSite) {
		seen := b.store("news", "seen")
		b.store("news", "missed")
		broker.change(func() { broker.down = true })
		a.Must(a.topics.Publish("news", []byte("accepted")))
		if got := rig.Receive(a, lost); got != "news accepted" {
			a.Errorf("OnLost got %q", got)
		}
		_, waited := b.topics.PublishBlocking(b.Context(), "news", nil)
		_, counted := b.topics.SubscribersBlocking(b.Context(), "news")
		for _, err := range []error{a.topics.Publish("news", nil), waited, counted} {
			if !errors.Is(err, server.ErrBrokerUnavailable) || !errors.Is(err, errBrokerDown) {
				a.Errorf("got %v", err)
			}
		}
		returning, fresh := a.resume("WebSocket", "news", seen.String()), a.resume("WebSocket", "news", "")
		a.AwaitLog("subscribers are waiting for the topics' broker")
		broker.change(func() { broker.down = false })
		returning.want("missed")
		fresh.want("gap") // nothing says whether "missed" came after it subscribed
		time.Sleep(time.Second)
		a.store("news", "back")
		returning.want("back")
		fresh.want("back")
	})
}

func TestBrokerThatHangsKeepsTheQueueBoundedAndTheLoopsFree(t *testing.T) {
	twoInstances(t, server.TopicsConfig{MaxQueued: 10 << 10}, func(broker *memoryBroker, a, _ *topicSite) {
		broker.change(func() { broker.hung = true })
		begun, accepted := time.Now(), 0
		a.subscribe("TCP", "news")
		var err error
		for ; err == nil; accepted++ {
			err = a.topics.Publish("news", make([]byte, 1<<10))
		}
		if !errors.Is(err, scheduler.ErrQueueFull) || accepted > 11 || time.Since(begun) > time.Second {
			a.Errorf("after %d messages and %v, Publish returned %v", accepted, time.Since(begun), err)
		}
		time.Sleep(4 * time.Second)
		a.AwaitLog("published messages may have been lost")
		if err := a.topics.Publish("news", nil); !errors.Is(err, server.ErrBrokerUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
			a.Errorf("Publish returned %v", err)
		}
		broker.change(func() { broker.hung = false })
	})
}

// slowBroker takes a second over each Append.
type slowBroker struct{ *memoryBroker }

func (b slowBroker) Append(ctx context.Context, batch []server.BrokerMessage, keep server.History) error {
	time.Sleep(time.Second)
	return b.memoryBroker.Append(ctx, batch, keep)
}

func TestBrokerGetsWhatWasPublishedBeforeTheServerHasStopped(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		broker := newMemoryBroker()
		r.Cleanup(func() { // after the server's
			if page, err := broker.Read(context.Background(), ":news", server.Position{}, 0, server.History{}); page.Latest.Number != 1 {
				r.Errorf("the broker has %+v, %v", page, err)
			}
		})
		r.Must(topicStart(r, 1, server.TopicsConfig{Broker: slowBroker{broker}}).topics.Publish("news", nil))
	})
}

// slowPages takes a second over each Read that asks for messages.
type slowPages struct{ *memoryBroker }

func (b slowPages) Read(ctx context.Context, topic string, after server.Position, maxBytes int, keep server.History) (server.BrokerPage, error) {
	if maxBytes > 0 {
		time.Sleep(time.Second)
	}
	return b.memoryBroker.Read(ctx, topic, after, maxBytes, keep)
}

func TestBrokerTakesANewTopicsMessageWhileManyOthersCatchUp(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		broker := newMemoryBroker()
		r.Cleanup(func() { time.Sleep(time.Minute) }) // for the last reads to end
		s := topicStart(r, 1, server.TopicsConfig{Broker: slowPages{broker}})
		for i := range 100 {
			s.subscribe("TCP", strconv.Itoa(i))
		}
		broker.change(func() {}) // every topic now reads what it may have missed
		begun := time.Now()
		c := s.subscribe("TCP", "new")
		s.store("new", "first")
		if took := time.Since(begun); took >= time.Second/2 {
			r.Errorf("publishing took %v", took)
		}
		c.want("first")
	})
}
