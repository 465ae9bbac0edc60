package server

// One lock covers who listens where, the fanouts' queues and a broker's feeds. The members of a
// localTopic, and everything that writes to them, belong to its loop.

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/topiclog"
	primary "github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

var (
	// ErrSlowSubscriber is why a connection that fell behind by more than [TopicsConfig.MaxCatchUp] was aborted.
	ErrSlowSubscriber = errors.New("the subscriber fell too far behind")
	// ErrTopicGap is why a subscriber without positions was aborted, when messages that it had yet to get were lost.
	ErrTopicGap = errors.New("the topic's history no longer has messages that the subscriber missed")
	// ErrTooManyTopics means that a connection already has [TopicsConfig.MaxSubscriptions].
	ErrTooManyTopics = errors.New("the connection has too many subscriptions")
)

// TopicsConfig describes a [Topics]. A zero field takes its default.
type TopicsConfig struct {
	_ setting.Growable

	// Name identifies these topics to the other processes in process mode, where
	// a program that has more than one Topics must give each a name of its own. So does it to a Broker. It also labels their metrics.
	Name string
	// MaxBacklog bounds the unsent output that messages may add to one subscriber. Keep it
	// below the server's Watermarks.Max. The default is 1 MiB.
	MaxBacklog int
	// MaxCatchUp bounds the messages that a worker keeps, in one copy, for all its subscribers that are behind.
	// The latest two are kept whatever their size. The default is 16 times MaxBacklog, or with SkipSlow the same as it.
	MaxCatchUp int
	// SkipSlow makes a subscriber that is too far behind miss messages. Otherwise it
	// is aborted with [ErrSlowSubscriber], so that no client has a gap that it cannot see.
	SkipSlow bool
	// MaxQueued bounds the bytes that are published and wait for one worker or, in process
	// mode, that one process has published and that wait for any. It also bounds those that wait for a Broker. The default is 16 MiB.
	MaxQueued int
	// MaxSubscriptions bounds those of one connection. The default is 1,024.
	MaxSubscriptions int
	// History keeps recent messages, so that a subscriber that reconnects gets what it missed. By default none are kept.
	History History
	// Broker makes the topics and their history span every instance that uses it. By default they stay inside the service.
	Broker Broker
	// BrokerTimeout bounds each call of the Broker. The default is 3 s.
	BrokerTimeout time.Duration
	// OnLost is called for each message that Publish accepted and the Broker did not confirm, which may or may not
	// have been published. It runs on a goroutine that publishes nothing meanwhile. By default the loss is logged.
	OnLost func(topic string, message []byte, err error)
	// Encode returns what is sent to the connections that subscribed with [Conn.Resume]. They share the result, so it
	// must depend on d alone. It runs on the loops, and must not block or change d.Data. The default is
	// "KIND POSITION TOPIC", with the topic escaped as a URL's path, and for a message a space and its data.
	Encode func(d Delivery) []byte
}

// Topics sends messages to the connections that subscribe to a name, on whichever worker and in whichever process
// they are. Apart from its history, a topic exists only while it has a subscriber. Topics is safe from any goroutine.
type Topics struct {
	cfg     TopicsConfig
	keep    *topiclog.Limits // nil without a history
	history topiclog.Log     // unless the primary or a broker has it
	broker  *brokerClient    // or nil
	meter   *metrics.TopicsMeter

	mu          sync.Mutex
	localTopics map[string][]*localTopic
	fanouts     map[*scheduler.Loop]*workerFanout
	serial      uint64   // counts what has been given to the fanouts
	head        Position // without a broker, all topics share one sequence, and this is its last message
	ownEpoch    bool     // this process numbers the messages
	askingEpoch bool
	registered  bool         // see register
	moveLog     topiclog.Log // see topics_move.go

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
	kept    *keptTopic // nil while no member is behind
}

// NewTopics returns a set of topics, or what is wrong with cfg.
func NewTopics(cfg TopicsConfig) (*Topics, error) {
	if err := cfg.setDefaults(); err != nil {
		return nil, err
	}
	t := &Topics{cfg: cfg, meter: metrics.TopicsNamed(cfg.Name), localTopics: map[string][]*localTopic{}, fanouts: map[*scheduler.Loop]*workerFanout{}}
	if h := cfg.History; h.Messages > 0 {
		t.keep = &topiclog.Limits{Messages: h.Messages, Bytes: h.Bytes, Age: h.Age, TotalBytes: h.TotalBytes}
	}
	if cfg.Broker != nil {
		t.broker = newBrokerClient(t)
	}
	if primary.IsWorker() && !process.Self.Bus.Register(t.channel(), t.receive) {
		return nil, fmt.Errorf("two Topics have the Name %q: in process mode each needs its own", cfg.Name)
	}
	if primary.IsWorker() {
		workerTopics.Store(cfg.Name, t)
	}
	return t, nil
}

func (cfg *TopicsConfig) setDefaults() error {
	const most = math.MaxInt / 16
	var problems setting.Problems
	setting.Default(&problems, "MaxBacklog", &cfg.MaxBacklog, 1<<20)
	catchUp := 16 * min(cfg.MaxBacklog, most)
	if cfg.SkipSlow {
		catchUp = cfg.MaxBacklog
	}
	setting.Default(&problems, "MaxCatchUp", &cfg.MaxCatchUp, catchUp)
	setting.Default(&problems, "MaxQueued", &cfg.MaxQueued, 16<<20)
	setting.Default(&problems, "MaxSubscriptions", &cfg.MaxSubscriptions, 1024)
	setting.Default(&problems, "BrokerTimeout", &cfg.BrokerTimeout, 3*time.Second)
	if h := &cfg.History; cfg.Broker != nil || h.Messages != 0 || h.Bytes != 0 || h.Age != 0 || h.TotalBytes != 0 {
		setting.Default(&problems, "History.Messages", &h.Messages, 10_000)
		setting.Default(&problems, "History.Bytes", &h.Bytes, 8<<20)
		setting.Default(&problems, "History.Age", &h.Age, 10*time.Minute)
		setting.Default(&problems, "History.TotalBytes", &h.TotalBytes, max(64<<20, 2*min(h.Bytes, most)))
	}
	if cfg.Encode == nil {
		cfg.Encode = encodeDelivery
	}
	return problems.Err()
}

// enqueue needs the lock. Each fanout calls taken, when it takes the message up or has nobody left for it.
func (t *Topics) enqueue(d Delivery, taken func()) {
	locals := t.localTopics[d.Topic]
	if len(locals) == 0 {
		return
	}
	t.serial++
	m := t.newMessage(d, t.serial)
	for _, local := range locals {
		local.fanout.enqueue(queuedMessage{local, m, taken})
	}
}

// behind needs the lock. It reports whether a worker with subscribers of topic has no room for a message.
func (t *Topics) behind(topic string) bool {
	return slices.ContainsFunc(t.localTopics[topic], func(a *localTopic) bool { return a.fanout.queued >= t.cfg.MaxQueued })
}

// headOf needs the lock. It returns where the messages that have been given to the
// fanouts end, for a topic that has subscribers. The Epoch is zero while that is not known.
func (t *Topics) headOf(topic string) Position {
	if t.broker != nil {
		return t.broker.feeds[topic].head
	}
	return t.head
}

// join needs the lock.
func (t *Topics) join(loop *scheduler.Loop, topic string, to subscriber) *subscription {
	c := t.fanouts[loop]
	if c == nil {
		c = newWorkerFanout(t, loop)
		t.fanouts[loop] = c
		t.register()
	}
	if t.broker == nil && to.resumes() {
		t.findEpoch()
	}
	if t.broker != nil && len(t.localTopics[topic]) == 0 {
		t.broker.open(topic)
	}
	i := slices.IndexFunc(t.localTopics[topic], func(a *localTopic) bool { return a.fanout == c })
	if i < 0 {
		i = len(t.localTopics[topic])
		t.localTopics[topic] = append(t.localTopics[topic], &localTopic{topic: topic, fanout: c})
		c.topicCount++
	}
	s := &subscription{local: t.localTopics[topic][i], to: to, after: t.serial, at: t.headOf(topic)}
	s.node.Value = s
	s.local.members.PushBack(&s.node)
	s.local.size++
	t.meter.Subscriptions.Add(1)
	return s
}

func (s *subscription) leave() {
	if s.lag != nil {
		s.lag.remove(s)
	}
	a, c := s.local, s.local.fanout
	t := c.topics
	t.mu.Lock()
	defer t.mu.Unlock()
	a.members.Remove(&s.node)
	a.size--
	t.meter.Subscriptions.Add(-1)
	if a.size > 0 {
		return
	}
	t.localTopics[a.topic] = slices.DeleteFunc(t.localTopics[a.topic], func(other *localTopic) bool { return other == a })
	if len(t.localTopics[a.topic]) == 0 {
		delete(t.localTopics, a.topic)
		if t.broker != nil {
			t.broker.close(a.topic)
		}
	}
	c.topicCount--
	if c.topicCount == 0 {
		delete(t.fanouts, c.loop)
		c.dropQueue()
		t.register()
	}
}
