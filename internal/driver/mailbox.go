package driver

import (
	"sync"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
)

// Mailbox is the waiting half of a [Poller] whose events come from goroutines.
// It holds each [Notice] at most once, which bounds it.
type Mailbox struct {
	alarm    *seam.Alarm
	mu       sync.Mutex
	posted   list.Ring[*Notice]
	gathered list.Ring[*Notice] // the loop's own
}

// Notice asks a loop to look at a stream or a port.
type Notice struct {
	box    *Mailbox
	look   func()
	posted bool
}

// NewMailbox returns an empty mailbox.
func NewMailbox() *Mailbox { return &Mailbox{alarm: seam.NewAlarm()} }

// Notice returns a notice that makes Dispatch call look.
func (m *Mailbox) Notice(look func()) *Notice { return &Notice{box: m, look: look} }

// Post is safe from any goroutine.
func (n *Notice) Post() {
	n.box.mu.Lock()
	defer n.box.mu.Unlock()
	if !n.posted {
		n.posted = true
		n.box.posted.Push(n)
		n.box.alarm.Wake()
	}
}

// Wait implements [Poller].
func (m *Mailbox) Wait(timeout time.Duration) {
	m.alarm.Wait(timeout)
	m.mu.Lock()
	defer m.mu.Unlock()
	for range min(m.posted.Len(), MaxEvents) {
		n := m.posted.Pop()
		n.posted = false
		m.gathered.Push(n)
	}
	if m.posted.Len() > 0 {
		m.alarm.Wake()
	}
}

// Dispatch implements [Poller].
func (m *Mailbox) Dispatch() {
	for m.gathered.Len() > 0 {
		m.gathered.Pop().look()
	}
}

// Wake implements [Poller].
func (m *Mailbox) Wake() { m.alarm.Wake() }
