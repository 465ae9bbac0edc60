package workerlink

import (
	"bufio"
	"io"
	"sync"

	"github.com/rota/rota/internal/ipc/bus"
)

// maxProblem keeps an error's text, even with every byte escaped, within a header.
const maxProblem = maxHeader / 16

var lostReply = bus.NoRecipient("its process has ended")

// Link is one end of the conversation. It is safe from any goroutine, and only Flush blocks.
type Link struct {
	conn io.ReadWriteCloser
	lost chan struct{}

	mu       sync.Mutex
	changed  sync.Cond
	queued   []frame
	writing  bool
	broken   bool // nothing more is sent
	serial   uint64
	awaiting map[uint64]func(bus.Reply) // nil once lost
}

// New takes over conn.
func New(conn io.ReadWriteCloser) *Link {
	l := &Link{conn: conn, lost: make(chan struct{}), awaiting: map[uint64]func(bus.Reply){}}
	l.changed.L = &l.mu
	go l.write()
	return l
}

// Listen passes on what arrives, in order, until the link is lost, and returns why. Neither function may block.
func (l *Link) Listen(handle func(Message), deliver bus.Handler) error {
	defer l.lose()
	for r := bufio.NewReaderSize(l.conn, 32<<10); ; {
		switch h, body, err := readFrame(r); {
		case err != nil:
			return err
		case h.BusMessage != nil:
			h.BusMessage.Body = body
			deliver(*h.BusMessage, func(a bus.Reply) {
				a.Problem = Clip(a.Problem)
				l.send(newFrame(header{Serial: h.Serial, BusReply: &a}, a.Body))
			})
		case h.BusReply != nil:
			h.BusReply.Body = body
			l.answered(h.Serial, *h.BusReply)
		default:
			handle(h.Message)
		}
	}
}

// Clip shortens the text of an error to what a message can hold.
func Clip(problem string) string { return problem[:min(len(problem), maxProblem)] }

// Lost is closed when Listen has ended.
func (l *Link) Lost() <-chan struct{} { return l.lost }

// Send queues m.
func (l *Link) Send(m Message) { l.send(newFrame(header{Message: m}, nil)) }

// Offer is Send for a message that the next one outdates, and that is dropped while the other side is behind.
func (l *Link) Offer(m Message) {
	const mostQueued = 1 << 16
	l.mu.Lock()
	behind := len(l.queued) > mostQueued
	l.mu.Unlock()
	if !behind {
		l.Send(m)
	}
}

// Forward is a [bus.Handler] to the other side.
func (l *Link) Forward(m bus.Message, done func(bus.Reply)) {
	l.mu.Lock()
	if l.awaiting == nil {
		l.mu.Unlock()
		done(lostReply)
		return
	}
	l.serial++
	serial := l.serial
	l.awaiting[serial] = done
	l.mu.Unlock()
	l.send(newFrame(header{Serial: serial, BusMessage: &m}, m.Body))
}

// Flush blocks until all that was sent has been written, or cannot be.
func (l *Link) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.broken && (l.writing || len(l.queued) > 0) {
		l.changed.Wait()
	}
}

func (l *Link) send(f frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.broken {
		l.queued = append(l.queued, f)
		l.changed.Broadcast()
	}
}

func (l *Link) write() {
	w := bufio.NewWriterSize(l.conn, 32<<10)
	for batch := l.nextBatch(nil); batch != nil; batch = l.nextBatch(w.Flush()) {
		for _, f := range batch {
			// Flush reports a failure.
			_, _ = w.Write(f.head)
			_, _ = w.Write(f.body)
		}
	}
}

// nextBatch is told how writing the last one went. It returns nil if there will be no more.
func (l *Link) nextBatch(written error) (batch []frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writing, l.broken = false, l.broken || written != nil
	for l.changed.Broadcast(); !l.broken && len(l.queued) == 0; {
		l.changed.Wait()
	}
	batch, l.queued = l.queued, nil
	if l.broken {
		return nil
	}
	l.writing = true
	return batch
}

func (l *Link) answered(serial uint64, a bus.Reply) {
	l.mu.Lock()
	done := l.awaiting[serial]
	delete(l.awaiting, serial)
	l.mu.Unlock()
	if done != nil {
		done(a)
	}
}

func (l *Link) lose() {
	l.conn.Close()
	l.mu.Lock()
	unanswered := l.awaiting
	l.awaiting, l.broken = nil, true
	l.changed.Broadcast()
	l.mu.Unlock()
	for _, done := range unanswered {
		done(lostReply)
	}
	close(l.lost)
}
