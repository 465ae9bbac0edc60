package server

import (
	"errors"
	"slices"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

var errSubscribeOffLoop = errors.New("server: only a connection's own loop can subscribe it: call Subscribe in its handler, or through Loop.Post")

var errNoHistory = errors.New("server: resuming a topic needs a History or a Broker in its TopicsConfig")

// subscriber is a connection, as a fanout sees it.
type subscriber interface {
	// send queues a message without awaiting.
	send(m *topicMessage) error
	// resumes reports whether its client is given positions, and told of gaps. Otherwise send gets only messages.
	resumes() bool
	backlog() int
	// held returns what waits to be compressed. It paces a subscriber, but is no reason to abort one.
	held() int
	abort(cause error)
	all() subscriptions
}

type subscription struct {
	node    list.Node[*subscription]
	to      subscriber
	lag     *laggard // nil unless its connection is behind
	after   uint64   // the serial of the last message that it has had, or that came before it
	at      Position // how far its client has been brought, here or elsewhere
	local   *localTopic
	skipped bool // it has missed messages by SkipSlow, and has not been told yet
	moved   bool // it began in another process, which sent its start
}

// has reports whether m would tell s nothing new.
func (s *subscription) has(m *topicMessage) bool {
	if s.at.Epoch == 0 { // it has yet to learn the epoch, though it may have moved here with a number
		return m.Position.Number < s.at.Number || m.Position.Number == s.at.Number && m.Kind == DeliveryMessage
	}
	return m.Kind == DeliveryStart || m.Position.Epoch == s.at.Epoch && m.Position.Number <= s.at.Number
}

// subscriptions is those of one connection.
type subscriptions []*subscription

func (all subscriptions) index(topics *Topics, topic string) int {
	return slices.IndexFunc(all, func(s *subscription) bool { return s.local.fanout.topics == topics && s.local.topic == topic })
}

// add subscribes from after, which is as for [Conn.Resume].
func (all *subscriptions) add(topics *Topics, topic, after string, loop *scheduler.Loop, to subscriber) error {
	switch {
	case (to.resumes() || after != "") && topics.keep == nil:
		return errNoHistory
	case all.index(topics, topic) >= 0:
	case len(*all) >= topics.cfg.MaxSubscriptions:
		return ErrTooManyTopics
	default:
		all.join(topics, topic, after, loop, to)
	}
	return nil
}

func (all *subscriptions) join(topics *Topics, topic, after string, loop *scheduler.Loop, to subscriber) {
	topics.mu.Lock()
	s := topics.join(loop, topic, to)
	topics.mu.Unlock()
	*all = append(*all, s)
	c := s.local.fanout
	if after != "" {
		c.laggardOf(s).replayFrom(s, after)
		return
	}
	if all.laggardOn(c) != nil { // its messages must not overtake those of the other topics
		c.laggardOf(s)
	}
	if s.at.Epoch != 0 && to.resumes() {
		c.send(s, s.notice(DeliveryStart, s.at))
	}
}

func (all *subscriptions) remove(topics *Topics, topic string) {
	if i := all.index(topics, topic); i >= 0 {
		(*all)[i].leave()
		*all = slices.Delete(*all, i, i+1)
	}
}

func (all *subscriptions) clear() {
	for _, s := range *all {
		s.leave()
	}
	*all = nil
}

// Subscribe has each message that is published to topic written as a frame, until Unsubscribe
// or the end of writing. A second subscription to one topic does nothing.
func (c *Conn[S]) Subscribe(topics *Topics, topic string) error {
	return c.subscribe(topics, topic, "", (*connSubscriber[S])(c))
}

// Resume is Subscribe for a client that keeps its place in a topic with a history. Each frame is a [Delivery], as
// [TopicsConfig.Encode] writes it. after is the last position that the client got, as text, and the messages since
// then come first. If they are not all kept, or after makes no sense, a [DeliveryGap] comes first. A new client gives "" to
// start from now, or [FromOldest], and first gets a [DeliveryStart]. Resume is loop-only, and never awaits.
func (c *Conn[S]) Resume(topics *Topics, topic, after string) error {
	return c.subscribe(topics, topic, after, resumingSubscriber[S]{(*connSubscriber[S])(c)})
}

func (c *Conn[S]) subscribe(topics *Topics, topic, after string, to subscriber) error {
	if !c.onLoop() {
		return c.service.core.LogMistake(errSubscribeOffLoop)
	}
	if c.over() || c.halfClosed {
		return reactor.ErrClosed
	}
	return c.subscriptions.add(topics, topic, after, c.raw.Loop().Loop, to)
}

// Unsubscribe ends a subscription, if there is one. No further message of that topic is written.
func (c *Conn[S]) Unsubscribe(topics *Topics, topic string) {
	if !c.onLoop() {
		c.forward(func() { c.Unsubscribe(topics, topic) })
		return
	}
	c.subscriptions.remove(topics, topic)
}

type connSubscriber[S any] Conn[S]

func (s *connSubscriber[S]) send(m *topicMessage) error { return (*Conn[S])(s).writePublished(m.plain) }

func (*connSubscriber[S]) resumes() bool { return false }

func (s *connSubscriber[S]) all() subscriptions { return s.subscriptions }

func (s *connSubscriber[S]) backlog() int { return s.raw.Buffered() }

func (s *connSubscriber[S]) held() int {
	if held := s.service.layer.Held; held != nil {
		return held((*Conn[S])(s))
	}
	return 0
}

func (s *connSubscriber[S]) abort(cause error) { (*Conn[S])(s).Abort(cause) }

type resumingSubscriber[S any] struct{ *connSubscriber[S] }

func (s resumingSubscriber[S]) send(m *topicMessage) error {
	return (*Conn[S])(s.connSubscriber).writePublished(m.withPosition())
}

func (resumingSubscriber[S]) resumes() bool { return true }
