package server

// An event stream's id has a position for each of its topics, as KEY.POSITION, joined by underscores.
// A topic that starts at FromOldest has that word for its position, until the stream reaches it.

import (
	"cmp"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/server/internal/exchange"
)

// EventOptions describes an event stream's subscription.
type EventOptions struct {
	_ setting.Growable

	// Name is the type of the topic's events, as in [Event].
	Name string
	// After is where a client starts that has no place in the topic yet: after a position or an event's id,
	// or at [FromOldest]. It needs a history. By default the client starts from now.
	After string
}

// Subscribe has each message that is published to topic sent as an event's data, until Unsubscribe
// or the handler's return; see [EventStream.Wait]. A second subscription to one topic does nothing.
//
// If the topics have a history, each event has an id, and a client that reconnects first gets what it missed. If that is
// no longer kept, it gets an event named "gap", whose data is the topic. The handler's own events must then have no ID.
func (s *EventStream) Subscribe(topics *Topics, topic string) error {
	return s.SubscribeWith(topics, topic, EventOptions{})
}

// SubscribeWith is [EventStream.Subscribe] with options. Neither awaits.
func (s *EventStream) SubscribeWith(topics *Topics, topic string, options EventOptions) error {
	h := s.handle
	if !h.OnLoop() {
		return exchange.DoOnLoop(h, func() error { return s.SubscribeWith(topics, topic, options) })
	}
	r, err := h.InHandler()
	if err != nil {
		return err
	}
	if r.Response.FinishedEarly {
		return exchange.ErrTimedOut
	}
	to, after := &eventSubscriber{EventStream: s, name: oneLine.Replace(options.Name)}, options.After
	if topics.keep != nil {
		to.key = streamKey(topics, topic)
		if strings.Contains(after, ".") {
			given := parseStreamID(after, topics.cfg.MaxSubscriptions)
			after = cmp.Or(claim(&given, to.key), Position{}.String())
		}
		after = cmp.Or(s.lastPosition(r, to.key, topics.cfg.MaxSubscriptions), after)
		to.fromOldest = after == FromOldest
	}
	return s.subscriptions.add(topics, topic, after, r.Loop, to)
}

// Unsubscribe ends a subscription, if there is one.
func (s *EventStream) Unsubscribe(topics *Topics, topic string) {
	if h := s.handle; h.IsCurrent() {
		h.Edit(func(*exchange.Request) { s.subscriptions.remove(topics, topic) })
	}
}

// streamPosition is one part of an id.
type streamPosition struct {
	key        string
	at         Position
	fromOldest bool // in place of at
}

func (p streamPosition) appendPosition(text []byte) []byte {
	if p.fromOldest {
		return append(text, FromOldest...)
	}
	return p.at.append(text)
}

// streamKey stands for a topic in an id, which so stays short and has none of a client's text.
func streamKey(topics *Topics, topic string) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(topics.channel() + topic)) // it cannot fail
	const keys = 1<<47 - 115                            // a prime, so that every bit counts
	return strconv.FormatUint(hash.Sum64()%keys, 36)
}

// parseStreamID returns up to limit parts, and skips what is not one.
func parseStreamID(id string, limit int) (parts []streamPosition) {
	for part := range strings.SplitSeq(id, "_") {
		key, position, found := strings.Cut(part, ".")
		if number, err := strconv.ParseUint(key, 36, 64); found && err == nil && len(parts) < limit {
			parts = append(parts, streamPosition{strconv.FormatUint(number, 36), parsePosition(position), position == FromOldest})
		}
	}
	return parts
}

// claim removes the position that has key, and returns it as text. It returns "" if there is none.
func claim(parts *[]streamPosition, key string) (position string) {
	*parts = slices.DeleteFunc(*parts, func(part streamPosition) bool {
		if part.key == key {
			position = string(part.appendPosition(nil))
		}
		return part.key == key
	})
	return position
}

// lastPosition returns what Last-Event-ID has for a topic. A later topic that it lacks is new to the client.
// If it lacks the first, it is not this stream's, and the client is told of a gap in every topic that it lacks.
func (s *EventStream) lastPosition(r *exchange.Request, key string, limit int) string {
	first := !s.hasResumed
	if first {
		s.unclaimed, s.hasResumed = parseStreamID(r.Transport.Header("Last-Event-ID"), limit), true
	}
	position := claim(&s.unclaimed, key)
	if first {
		s.foreignID = position == "" && r.Transport.Header("Last-Event-ID") != ""
	}
	if position == "" && s.foreignID {
		return Position{}.String()
	}
	return position
}

// appendID includes the unclaimed positions, or a stream that broke between two subscriptions would lose the second's.
func (s *EventStream) appendID(text []byte) []byte {
	text = append(text, "id: "...)
	add := func(p streamPosition) { text = append(p.appendPosition(append(append(text, p.key...), '.')), '_') }
	for _, sub := range s.subscriptions {
		if to := sub.to.(*eventSubscriber); to.resumes() {
			add(streamPosition{to.key, sub.at, to.fromOldest && sub.at.Epoch == 0})
		}
	}
	for _, part := range s.unclaimed {
		add(part)
	}
	text[len(text)-1] = '\n'
	return text
}

// eventSubscriber is one subscription of a stream.
type eventSubscriber struct {
	*EventStream
	name       string
	key        string // empty without a history
	fromOldest bool
}

func (s *eventSubscriber) send(m *topicMessage) error {
	held, name := len(s.deferred), s.name
	if m.Kind == DeliveryGap {
		name = "gap"
	}
	if name != "" && m.Kind != DeliveryStart {
		s.deferred = append(append(append(s.deferred, "event: "...), name...), '\n')
	}
	if s.resumes() {
		s.deferred = s.appendID(s.deferred)
	}
	shared := m.Kind == DeliveryMessage && m.plain.isShared() && !s.sending
	switch {
	case m.Kind == DeliveryStart:
		s.deferred = append(s.deferred, '\n')
	case m.Kind == DeliveryGap:
		s.deferred = Event{Data: m.Topic}.append(s.deferred)
	case !shared:
		s.deferred = Event{Data: string(m.Data)}.append(s.deferred)
	}
	s.response.Request.Transport.Hold(len(s.deferred) - held)
	if err := s.sendDeferred(); err != nil || !shared {
		return err
	}
	return s.sendShared(m.plain)
}

// sendShared ends an event with its data, which is the same for all streams.
func (s *eventSubscriber) sendShared(message publication) error {
	w := s.response
	if w.SendErr != nil {
		return w.SendErr
	}
	event, err := message.framed(eventFraming{w.Request.Transport.Chunked()}, nil)
	if err != nil {
		return err
	}
	s.heartbeat.Reset(heartbeatPeriod)
	w.Written += int64(len(event.Bytes()))
	return w.NoteSend(w.Request.Transport.SendShared(event))
}

func (s *eventSubscriber) resumes() bool { return s.key != "" }

func (s *eventSubscriber) all() subscriptions { return s.subscriptions }

func (s *eventSubscriber) backlog() int {
	return s.response.Request.Transport.Backlog() + len(s.deferred)
}

func (*eventSubscriber) held() int { return 0 }

func (s *eventSubscriber) abort(cause error) {
	s.subscriptions.clear()
	s.response.Request.Transport.Abort(s.response.NoteSend(cause))
}
