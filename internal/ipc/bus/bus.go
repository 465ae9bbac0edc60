// Package bus defines the messages that pass between the workers and the primary, in either mode.
//
// Every message gets exactly one reply, when it has been handled or cannot be. A sender
// bounds its unanswered messages, and that bounds every queue on the way.
package bus

import (
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/ipc/topiclog"
)

// MaxBody bounds the body of a message or a reply.
const MaxBody = 16 << 20

// The recipients that are not one worker.
const (
	Primary  = -1
	Everyone = -2 // each worker, draining ones too, and the primary's local handler
)

// Message is sent on a named channel.
type Message struct {
	Channel string `json:"channel"`
	To      int    `json:"to"`
	Quiet   bool   `json:"quiet,omitempty"` // the sender does not want the handler's result
	// Numbered asks the primary to give a message for Everyone the next Number of its channel, from 1. A worker
	// that joins first gets, for each such channel, a message with a Number and no body, and then all messages after that.
	Numbered bool  `json:"numbered,omitempty"`
	Number   int64 `json:"number,omitempty"`
	// Epoch comes with Number, and differs from one primary to the next.
	Epoch uint64 `json:"epoch,omitempty"`
	// Keep asks the primary to keep a Numbered message, whose body is that of package topiclog.
	Keep *topiclog.Limits `json:"keep,omitempty"`
	// Read asks the primary for the kept messages after Epoch and Number, of the topic that the body names.
	Read *Read `json:"read,omitempty"`
	// Moving is set by the primary on a message for Everyone, while connections may be between two workers.
	Moving bool   `json:"moving,omitempty"`
	Body   []byte `json:"-"`
}

// Read is a request whose reply has a [topiclog.Page] and its Epoch.
type Read struct {
	MaxBytes int `json:"bytes"`
}

// Reply is the outcome of a message.
type Reply struct {
	Problem string `json:"problem,omitempty"`
	Absent  bool   `json:"absent,omitempty"` // the problem is that the recipient is not there
	Epoch   uint64 `json:"epoch,omitempty"`
	Number  int64  `json:"number,omitempty"` // that a Numbered message was given
	Body    []byte `json:"-"`
}

// NoRecipient is the reply for a recipient that is not there.
func NoRecipient(why string) Reply { return Reply{Problem: why, Absent: true} }

// Handler handles or forwards a message without blocking. It calls done once, on any goroutine and perhaps at once.
type Handler func(m Message, done func(Reply))

// Broadcast gives m to all, and replies with the bodies of their replies joined. Their problems are ignored.
func Broadcast(all []Handler, m Message, done func(Reply)) {
	var mu sync.Mutex
	var joined Reply
	left := len(all) + 1
	collect := func(r Reply) {
		mu.Lock()
		joined.Body = append(joined.Body, r.Body...)
		left--
		last := left == 0
		mu.Unlock()
		if last {
			done(joined)
		}
	}
	for _, handle := range all {
		handle(m, collect)
	}
	collect(Reply{})
}

// Endpoint connects one process to the others. It is safe from any goroutine.
type Endpoint struct {
	uplink atomic.Pointer[Handler]
	local  sync.Map // of Handlers, by channel

	mu     sync.Mutex         // orders Register and the messages that find no handler
	latest map[string]Message // the last Number of each channel that has no handler, without a body
}

// SetUplink sets the handler that forwards messages to the other processes, or nil.
func (e *Endpoint) SetUplink(h Handler) { e.uplink.Store(&h) }

// Uplink returns that handler, or nil if there are no other processes.
func (e *Endpoint) Uplink() Handler {
	if h := e.uplink.Load(); h != nil {
		return *h
	}
	return nil
}

// Register gives h a channel's messages from other processes. It reports false if the name is taken.
// If numbered messages have passed already, h first gets the latest Number and no body, like a worker that joins.
func (e *Endpoint) Register(channel string, h Handler) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if m, missed := e.latest[channel]; missed {
		delete(e.latest, channel)
		h(m, func(Reply) {})
	}
	_, taken := e.local.LoadOrStore(channel, h)
	return !taken
}

// Unregister undoes a Register that succeeded.
func (e *Endpoint) Unregister(channel string) { e.local.Delete(channel) }

// LocalHandler returns the handler that is registered for channel, or nil.
func (e *Endpoint) LocalHandler(channel string) Handler {
	found, _ := e.local.Load(channel)
	h, _ := found.(Handler)
	return h
}

// HandlerFor is LocalHandler for a message that has arrived. If there is no handler, it keeps the message's Number for Register.
func (e *Endpoint) HandlerFor(m Message) Handler {
	if h := e.LocalHandler(m.Channel); h != nil || m.Number == 0 {
		return h
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if h := e.LocalHandler(m.Channel); h != nil {
		return h
	}
	if e.latest == nil {
		e.latest = map[string]Message{}
	}
	m.Body = nil
	e.latest[m.Channel] = m
	return nil
}
