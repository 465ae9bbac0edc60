package server

// One lock covers who listens where, and the fanouts' queues. The members of a
// localTopic, and everything that writes to them, belong to its loop.

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	primary "github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/topiclog"
)

var (
	// ErrSlowSubscriber is why a connection that fell [TopicsConfig.MaxBacklog] behind was aborted.
	ErrSlowSubscriber = errors.New("the subscriber fell too far behind")
	// ErrTooManyTopics means that a connection already has [TopicsConfig.MaxSubscriptions].
	ErrTooManyTopics = errors.New("the connection has too many subscriptions")
)

// TopicsConfig describes a [Topics]. A zero field takes its default.
type TopicsConfig struct {
	_ setting.Growable

	// Name identifies these topics to the other processes in process mode, where
	// a program that has more than one Topics must give each a name of its own.
	Name string
	// MaxBacklog is how much unsent output makes a subscriber slow. For a minute after a message of more
	// than a quarter of it, two of that size are allowed besides. Keep it below the server's Watermarks.Max. The default is 1 MiB.
	MaxBacklog int
	// SkipSlow makes a slow subscriber miss messages until it has caught up. Otherwise it
	// is aborted with [ErrSlowSubscriber], so that no client has a gap that it cannot see.
	SkipSlow bool
	// MaxQueued bounds the bytes that are published and wait for one worker or, in process
	// mode, that one process has published and that wait for any. The default is 16 MiB.
	MaxQueued int
	// MaxSubscriptions bounds those of one connection. The default is 1,024.
	MaxSubscriptions int
	// History keeps recent messages, so that a subscriber that reconnects gets what it missed. By default none are kept.
	History History
	// Broker makes the topics and their history span every instance that uses it. By default they stay inside the service.
	Broker Broker
}

// Topics sends messages to the connections that subscribe to a name, on whichever worker and in
// whichever process they are. A topic exists only while it has a subscriber. Topics is safe from any goroutine.
type Topics struct {
	cfg         TopicsConfig
	mu          sync.Mutex
	localTopics map[string][]*localTopic
	fanouts     map[*scheduler.Loop]*workerFanout
	published   uint64
	registered  bool         // see register
	log         topiclog.Log // see topics_move.go
	logExpiry   *time.Timer

	// The bytes on their way to other processes. Counts have a bound of their own, so a backlog does not refuse them.
	relayed, counting atomic.Int64
	countedMoving     atomic.Bool // the last count was taken while connections may have been moving
}

// localTopic is a topic's subscribers on one loop.
type localTopic struct {
	topic   string
	fanout  *workerFanout
	size    int
	members list.List[*subscription]
}

// NewTopics returns a set of topics, or what is wrong with cfg.
func NewTopics(cfg TopicsConfig) (*Topics, error) {
	var problems setting.Problems
	setting.Default(&problems, "MaxBacklog", &cfg.MaxBacklog, 1<<20)
	setting.Default(&problems, "MaxQueued", &cfg.MaxQueued, 16<<20)
	setting.Default(&problems, "MaxSubscriptions", &cfg.MaxSubscriptions, 1024)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	t := &Topics{cfg: cfg, localTopics: map[string][]*localTopic{}, fanouts: map[*scheduler.Loop]*workerFanout{}}
	if primary.IsWorker() && !process.Self.Bus.Register(t.channel(), t.receive) {
		return nil, fmt.Errorf("two Topics have the Name %q: in process mode each needs its own", cfg.Name)
	}
	if primary.IsWorker() {
		workerTopics.Store(cfg.Name, t)
	}
	return t, nil
}

// Publish queues a copy of message for those who subscribe to topic now or, in process mode, when it
// reaches their process. All of them get messages in the same order. It never blocks. If a worker is
// too far behind, nobody gets the message, and the error matches [scheduler.ErrQueueFull].
func (t *Topics) Publish(topic string, message []byte) error {
	if uplink := process.Self.Bus.Uplink(); uplink != nil {
		return t.relay(uplink, topic, message, true, func(bus.Reply) {})
	}
	message = bytes.Clone(message)
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(t.localTopics[topic], func(a *localTopic) bool { return a.fanout.queued >= t.cfg.MaxQueued }) {
		return t.errBehind()
	}
	t.enqueue(topic, message, 0, func() {})
	return nil
}

func (t *Topics) errBehind() error {
	return fmt.Errorf("%w: a worker has %d bytes of messages to deliver", scheduler.ErrQueueFull, t.cfg.MaxQueued)
}

// enqueue needs the lock. Each fanout calls taken, when it takes the message up or has nobody left for it.
func (t *Topics) enqueue(topic string, message []byte, number int64, taken func()) {
	t.published++
	published := newPublication(message)
	for _, a := range t.localTopics[topic] {
		a.fanout.enqueue(queuedMessage{a, published, t.published, number, taken})
	}
}

func (t *Topics) join(loop *scheduler.Loop, topic string, to subscriber) *subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.joinLocked(loop, topic, to)
}

func (t *Topics) joinLocked(loop *scheduler.Loop, topic string, to subscriber) *subscription {
	c := t.fanouts[loop]
	if c == nil {
		c = newWorkerFanout(t, loop)
		t.fanouts[loop] = c
		t.register()
	}
	i := slices.IndexFunc(t.localTopics[topic], func(a *localTopic) bool { return a.fanout == c })
	if i < 0 {
		i = len(t.localTopics[topic])
		t.localTopics[topic] = append(t.localTopics[topic], &localTopic{topic: topic, fanout: c})
		c.topicCount++
	}
	s := &subscription{local: t.localTopics[topic][i], to: to, after: t.published, seen: t.log.Latest()}
	s.node.Value = s
	s.local.members.PushBack(&s.node)
	s.local.size++
	return s
}

func (s *subscription) leave() {
	a, c := s.local, s.local.fanout
	t := c.topics
	t.mu.Lock()
	defer t.mu.Unlock()
	a.members.Remove(&s.node)
	a.size--
	if a.size > 0 {
		return
	}
	t.localTopics[a.topic] = slices.DeleteFunc(t.localTopics[a.topic], func(other *localTopic) bool { return other == a })
	if len(t.localTopics[a.topic]) == 0 {
		delete(t.localTopics, a.topic)
	}
	c.topicCount--
	if c.topicCount == 0 {
		delete(t.fanouts, c.loop)
		c.dropQueue()
		t.register()
	}
}
