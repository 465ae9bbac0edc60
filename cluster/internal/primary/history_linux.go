package primary

import (
	"bytes"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/topiclog"
)

const (
	// mostRecent bounds the bytes of a sequence's recent messages.
	mostRecent = 1 << 20
	// recentCost is about what each takes besides its body.
	recentCost = 256
)

// sequence numbers the messages of one set of topics, and keeps their history through reloads.
// Each message says how much to keep, so a new release's bounds apply at once.
type sequence struct {
	latest  int64
	history topiclog.Log

	// A subscriber that is moving may reach a worker which joined after the last message that
	// it got. So the latest messages that were marked Moving are kept for workers that join.
	recent      list.Ring[bus.Message]
	recentBytes int
}

// noteRecent takes the latest message.
func (s *sequence) noteRecent(msg bus.Message) {
	if !msg.Moving {
		s.recent, s.recentBytes = list.Ring[bus.Message]{}, 0
		return
	}
	s.recent.Push(msg)
	s.recentBytes += cap(msg.Body) + recentCost
	for s.recentBytes > mostRecent {
		s.recentBytes -= cap(s.recent.Pop().Body) + recentCost
	}
}

// number needs the lock. It gives msg its position, and keeps it if it asks for that.
func (r *messageRouter) number(msg *bus.Message) {
	s := r.sequences[msg.Channel]
	if s == nil {
		s = new(sequence)
		r.sequences[msg.Channel] = s
	}
	s.latest++
	if topic, data, err := topiclog.DecodeMessage(msg.Body); err == nil && msg.Keep != nil {
		s.history.Add(topic, topiclog.Entry{Number: uint64(s.latest), Data: bytes.Clone(data)}, *msg.Keep) // or it would keep a copy of the name alive
	} else {
		s.history.SkipTo(uint64(s.latest))
	}
	msg.Numbered, msg.Keep, msg.Epoch, msg.Number = false, nil, r.epoch, s.latest
	s.noteRecent(*msg)
}

// readHistory replies under the lock, so that the page arrives in order with the channel's messages.
func (r *messageRouter) readHistory(msg bus.Message, done func(bus.Reply)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var page topiclog.Page
	if s := r.sequences[msg.Channel]; s != nil {
		after := uint64(msg.Number)
		if msg.Epoch != r.epoch {
			after = 0
		}
		page = s.history.Read(string(msg.Body), after, msg.Read.MaxBytes)
	}
	done(bus.Reply{Epoch: r.epoch, Body: page.Encode()})
}

// sendNumbers needs the lock. It tells a new worker where each channel had got to before its recent messages, and sends those.
func (r *messageRouter) sendNumbers(to bus.Handler) {
	ignore := func(bus.Reply) {}
	for channel, s := range r.sequences {
		before := s.latest - int64(s.recent.Len())
		to(bus.Message{Channel: channel, To: bus.Everyone, Quiet: true, Epoch: r.epoch, Number: before}, ignore)
		for i := range s.recent.Len() {
			to(s.recent.At(i), ignore)
		}
	}
}
