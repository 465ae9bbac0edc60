package server

import (
	"net/url"
	"sync/atomic"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
)

// FromOldest takes the place of a position, and starts a subscription at the oldest message that is kept.
const FromOldest = "oldest"

// DeliveryKind says what a [Delivery] is.
type DeliveryKind uint8

const (
	// DeliveryMessage is a published message.
	DeliveryMessage DeliveryKind = iota
	// DeliveryStart gives a new subscriber its position, so that it can resume before it has had a message.
	DeliveryStart
	// DeliveryGap says that the subscriber may have missed messages, which it will not get. The subscription goes on.
	DeliveryGap
)

// String returns "message", "start" or "gap".
func (k DeliveryKind) String() string {
	switch k {
	case DeliveryStart:
		return "start"
	case DeliveryGap:
		return "gap"
	default:
		return "message"
	}
}

// Delivery is what a subscriber that resumes is sent. Its client keeps the Position of the last one, of whatever Kind.
type Delivery struct {
	Kind     DeliveryKind
	Topic    string
	Position Position
	// Data is a message's.
	Data []byte
}

func encodeDelivery(d Delivery) []byte {
	const usualHeader = 48
	text := append(make([]byte, 0, usualHeader+len(d.Topic)+len(d.Data)), d.Kind.String()...)
	text = append(append(d.Position.append(append(text, ' ')), ' '), url.PathEscape(d.Topic)...)
	if d.Kind == DeliveryMessage {
		text = append(append(text, ' '), d.Data...)
	}
	return text
}

// topicMessage is a Delivery that the loops of a process share.
type topicMessage struct {
	Delivery
	serial  uint64 // its place among all that the Topics has given to its fanouts, or 0 if it was never given to them
	plain   publication
	encode  func(Delivery) []byte
	encoded atomic.Pointer[publication]
}

func (t *Topics) newMessage(d Delivery, serial uint64) *topicMessage {
	return &topicMessage{Delivery: d, serial: serial, plain: newPublication(d.Data), encode: t.cfg.Encode}
}

// notice returns a start or a gap for s alone.
func (s *subscription) notice(kind DeliveryKind, at Position) *topicMessage {
	return s.local.fanout.topics.newMessage(Delivery{Kind: kind, Topic: s.local.topic, Position: at}, 0)
}

// withPosition returns m for the connections that resume.
func (m *topicMessage) withPosition() publication {
	if m.encoded.Load() == nil {
		m.encoded.CompareAndSwap(nil, new(newPublication(m.encode(m.Delivery))))
	}
	return *m.encoded.Load()
}

func (m *topicMessage) cost() int { return len(m.Topic) + len(m.Data) + messageCost }

// writes returns how much of a turn's share it takes to send m once.
func (m *topicMessage) writes() int {
	return 1 + min(len(m.Data), budget.LargestPiece)/buffer.ChunkSize
}
