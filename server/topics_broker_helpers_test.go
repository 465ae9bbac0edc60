package server_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/rota/rota/server"
)

var errBrokerDown = errors.New("the test's broker is down")

// memoryBroker keeps to the contract of [server.Broker], with a history that is bounded only in count.
type memoryBroker struct {
	mu      sync.Mutex
	topics  map[string]*brokerTopic
	watches map[*brokerWatch]string
	down    bool // calls fail
	hung    bool // calls wait for their deadline
	deaf    bool // watches get nothing
}

type brokerTopic struct {
	latest server.Position
	kept   []server.BrokerMessage
}

type brokerWatch struct {
	deliver func(server.BrokerMessage)
	resync  func()
}

func newMemoryBroker() *memoryBroker {
	return &memoryBroker{topics: map[string]*brokerTopic{}, watches: map[*brokerWatch]string{}}
}

// change runs fn under the lock, and then has the watches come into force if they can.
func (b *memoryBroker) change(fn func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	fn()
	for w := range b.watches {
		if !b.down && !b.deaf {
			w.resync()
		}
	}
}

// use runs fn under the lock, unless the broker is down or hung.
func (b *memoryBroker) use(ctx context.Context, fn func()) error {
	b.mu.Lock()
	down, hung := b.down, b.hung
	if !down && !hung {
		fn()
	}
	b.mu.Unlock()
	if down {
		return errBrokerDown
	}
	if hung {
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

func (b *memoryBroker) topic(name string) *brokerTopic {
	if b.topics[name] == nil {
		b.topics[name] = &brokerTopic{latest: server.Position{Epoch: rand.Uint64() | 1}}
	}
	return b.topics[name]
}

func (b *memoryBroker) Append(ctx context.Context, batch []server.BrokerMessage, keep server.History) error {
	return b.use(ctx, func() {
		for i := range batch {
			t := b.topic(batch[i].Topic)
			t.latest.Number++
			batch[i].Position = t.latest
			t.kept = append(t.kept[max(len(t.kept)+1-keep.Messages, 0):], batch[i])
			for w, topic := range b.watches {
				if topic == batch[i].Topic && !b.deaf {
					w.deliver(batch[i])
				}
			}
		}
	})
}

func (b *memoryBroker) Read(ctx context.Context, topic string, after server.Position, maxBytes int, _ server.History) (page server.BrokerPage, _ error) {
	err := b.use(ctx, func() {
		const most = 7 // a broker may stop early
		t := b.topic(topic)
		page = server.BrokerPage{Latest: t.latest, Dropped: t.latest.Number - uint64(len(t.kept))}
		for _, m := range t.kept {
			if maxBytes > 0 && len(page.Messages) < most && (after.Epoch != m.Position.Epoch || m.Position.Number > after.Number) {
				page.Messages = append(page.Messages, m)
			}
		}
	})
	return page, err
}

func (b *memoryBroker) Watch(topic string, deliver func(server.BrokerMessage), resync func()) (stop func()) {
	w := &brokerWatch{deliver, resync}
	b.change(func() { b.watches[w] = topic })
	return func() { b.change(func() { delete(b.watches, w) }) }
}

func (b *memoryBroker) Watchers(ctx context.Context, topic string) (n int, _ error) {
	err := b.use(ctx, func() {
		for _, watched := range b.watches {
			if watched == topic {
				n++
			}
		}
	})
	return n, err
}
