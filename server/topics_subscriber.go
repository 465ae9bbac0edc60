package server

import (
	"errors"
	"slices"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
)

var errSubscribeOffLoop = errors.New("server: only a connection's own loop can subscribe it: call Subscribe in its handler, or through Loop.Post")

// subscriber is a connection, as a fanout sees it.
type subscriber interface {
	// deliver queues a message without awaiting.
	deliver(message publication) error
	backlog() int
	abort(cause error)
}

type subscription struct {
	node  list.Node[*subscription]
	local *localTopic
	to    subscriber
	after uint64 // the last message that was published before it
	seen  int64  // the primary's number of the last message that it has had, here or in another process
}

// subscriptions is those of one connection.
type subscriptions []*subscription

func (all subscriptions) index(topics *Topics, topic string) int {
	return slices.IndexFunc(all, func(s *subscription) bool { return s.local.fanout.topics == topics && s.local.topic == topic })
}

func (all *subscriptions) add(topics *Topics, topic string, loop *scheduler.Loop, to subscriber) error {
	switch {
	case all.index(topics, topic) >= 0:
	case len(*all) >= topics.cfg.MaxSubscriptions:
		return ErrTooManyTopics
	default:
		*all = append(*all, topics.join(loop, topic, to))
	}
	return nil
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
	if !c.onLoop() {
		return c.service.core.LogMistake(errSubscribeOffLoop)
	}
	if c.over() || c.halfClosed {
		return reactor.ErrClosed
	}
	return c.subscriptions.add(topics, topic, c.raw.Loop().Loop, (*connSubscriber[S])(c))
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

func (s *connSubscriber[S]) deliver(message publication) error {
	return (*Conn[S])(s).writePublished(message)
}

func (s *connSubscriber[S]) backlog() int { return s.raw.Buffered() }

func (s *connSubscriber[S]) abort(cause error) { (*Conn[S])(s).Abort(cause) }

// Subscribe has each message that is published to topic sent as an event's data, until Unsubscribe
// or the handler's return; see [EventStream.Wait]. A second subscription to one topic does nothing.
func (s *EventStream) Subscribe(topics *Topics, topic string) error {
	h := s.handle
	if !h.OnLoop() {
		return exchange.DoOnLoop(h, func() error { return s.Subscribe(topics, topic) })
	}
	r, err := h.InHandler()
	if err != nil {
		return err
	}
	if r.Response.FinishedEarly {
		return exchange.ErrTimedOut
	}
	return s.subscriptions.add(topics, topic, r.Loop, (*eventSubscriber)(s))
}

// Unsubscribe ends a subscription, if there is one.
func (s *EventStream) Unsubscribe(topics *Topics, topic string) {
	if h := s.handle; h.IsCurrent() {
		h.Edit(func(*exchange.Request) { s.subscriptions.remove(topics, topic) })
	}
}

type eventSubscriber EventStream

func (s *eventSubscriber) deliver(message publication) error {
	if message.isShared() && !s.sending && s.response.SendErr == nil {
		return s.deliverShared(message)
	}
	held := len(s.deferred)
	s.deferred = Event{Data: string(message.data)}.append(s.deferred)
	s.response.Request.Transport.Hold(len(s.deferred) - held)
	return (*EventStream)(s).sendDeferred()
}

func (s *eventSubscriber) deliverShared(message publication) error {
	w := s.response
	event, err := message.framed(eventFraming{w.Request.Transport.Chunked()}, nil)
	if err != nil {
		return err
	}
	s.heartbeat.Reset(heartbeatPeriod)
	w.Written += int64(len(event.Bytes()))
	return w.NoteSend(w.Request.Transport.SendShared(event))
}

func (s *eventSubscriber) backlog() int {
	return s.response.Request.Transport.Backlog() + len(s.deferred)
}

func (s *eventSubscriber) abort(cause error) {
	s.subscriptions.clear()
	s.response.Request.Transport.Abort(s.response.NoteSend(cause))
}
