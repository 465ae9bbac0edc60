package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/scheduler"
)

const (
	// brokerReaders bounds the reads of each kind that one Topics has under way.
	brokerReaders = 16
	// brokerRetry is the pause before a broker is tried again.
	brokerRetry = 100 * time.Millisecond
)

// brokerClient calls a Topics' broker, on goroutines that exist only while there is work.
type brokerClient struct {
	topics  *Topics
	prefix  string // of the broker's names for the topics
	reads   jobQueue
	opens   jobQueue // feeds' first reads, which publishers wait for, and which so must not queue behind the others
	watches jobQueue // one at a time, so that a topic's watch has stopped before its next begins
	outbox  brokerOutbox

	// These need the topics' lock.
	feeds      map[string]*brokerFeed
	earlyBytes int // of all feeds
	failures   int // of reads

	complaints    rate.Sometimes
	defaultLogger func() *slog.Logger
}

func newBrokerClient(t *Topics) *brokerClient {
	b := &brokerClient{
		topics: t, prefix: url.QueryEscape(t.cfg.Name) + ":", feeds: map[string]*brokerFeed{},
		complaints: rate.Sometimes{Interval: 10 * time.Second},
		defaultLogger: sync.OnceValue(func() *slog.Logger {
			queued, _ := logqueue.Wrap(slog.Default())
			return queued
		}),
	}
	b.reads.limit, b.opens.limit, b.watches.limit, b.outbox.client = brokerReaders, brokerReaders, 1, b
	return b
}

// logger returns that of a server with subscribers, or else the default.
func (b *brokerClient) logger() *slog.Logger {
	b.topics.mu.Lock()
	defer b.topics.mu.Unlock()
	for loop := range b.topics.fanouts {
		return loop.Logger()
	}
	return b.defaultLogger()
}

// call blocks for at most BrokerTimeout.
func (b *brokerClient) call(fn func(context.Context, Broker) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), b.topics.cfg.BrokerTimeout)
	defer cancel()
	if err := fn(ctx, b.topics.cfg.Broker); err != nil {
		b.topics.meter.BrokerFailures.Add(1)
		return fmt.Errorf("%w: %w", ErrBrokerUnavailable, err)
	}
	return nil
}

// read blocks. After a failure it also pauses, which bounds the calls of a broker that is down, however many topics wait.
func (b *brokerClient) read(topic string, after Position, maxBytes int) (page BrokerPage, err error) {
	err = b.call(func(ctx context.Context, broker Broker) error {
		page, err = broker.Read(ctx, b.prefix+topic, after, maxBytes, b.topics.cfg.History)
		return err
	})
	if err != nil {
		b.topics.mu.Lock()
		b.failures++
		b.topics.mu.Unlock()
		b.complaints.Do(func() { b.logger().Warn("subscribers are waiting for the topics' broker", "error", err) })
		time.Sleep(brokerRetry)
	}
	return page, err
}

func (b *brokerClient) readPage(topic string, after Position, done func(BrokerPage, error)) (cancel func()) {
	return b.reads.add(func() { done(b.read(topic, after, pageBytes)) })
}

// countWatchers calls done once, within about twice BrokerTimeout.
func (b *brokerClient) countWatchers(topic string, done func(int, error)) {
	t, cost := b.topics, int64(len(topic)+4*messageCost)
	if t.counting.Add(cost)-cost >= int64(t.cfg.MaxQueued) {
		t.counting.Add(-cost)
		done(0, fmt.Errorf("%w: too many counts are waiting for the broker", scheduler.ErrQueueFull))
		return
	}
	asked := time.Now()
	b.reads.add(func() {
		defer t.counting.Add(-cost)
		n := 0
		err := b.call(func(ctx context.Context, broker Broker) (err error) {
			if time.Since(asked) > t.cfg.BrokerTimeout {
				return context.DeadlineExceeded
			}
			n, err = broker.Watchers(ctx, b.prefix+topic)
			return err
		})
		done(n, err)
	})
}

// jobQueue runs jobs in order of arrival, on up to limit goroutines. Its callers bound its length.
type jobQueue struct {
	limit   int
	mu      sync.Mutex
	jobs    list.List[func()]
	running int
}

// add returns the function that withdraws job, unless it has begun.
func (q *jobQueue) add(job func()) (cancel func()) {
	node := &list.Node[func()]{Value: job}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs.PushBack(node)
	if q.running < q.limit {
		q.running++
		go q.work()
	}
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.jobs.Remove(node)
	}
}

func (q *jobQueue) work() {
	for {
		q.mu.Lock()
		node := q.jobs.PopFront()
		if node == nil {
			q.running--
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		node.Value()
	}
}
