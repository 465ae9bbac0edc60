package compress

import (
	"cmp"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
)

// filter is one response's [exchange.Filter]. It is never reused, so the engine's line may outlast it.
//
// What the handler sends waits in a queue for the engine, and never for the client. The handler waits for both.
type filter struct {
	exchange.Transport
	request *exchange.Request
	engine  *engine // nil unless the body is compressed
	body    envelope

	queued  buffer.Output
	held    int
	unsent  int64 // what the handler has yet to give, or else unknown
	changed cond.Signal
	err     error

	contentType string
	header      []exchange.Field // as it was committed, if the handler could change it while the head waits
	headWaits   bool             // for the one piece of a whole body, so that it can have a length
	flushDue    bool
	inLine      bool
	ended       bool
}

func (f *filter) Changes() bool { return f.engine != nil }

func (f *filter) SendHead(w *exchange.Response, contentType string, whole bool) error {
	f.body.coding = negotiate(w, contentType)
	if f.body.coding == identity {
		return f.Transport.SendHead(w, contentType, whole)
	}
	return f.begin(w, contentType, whole)
}

func (f *filter) SendShort(w *exchange.Response, contentType string, body []byte) error {
	f.body.coding = negotiate(w, contentType)
	if f.body.coding == identity {
		return f.Transport.SendShort(w, contentType, body)
	}
	return cmp.Or(f.begin(w, contentType, true), f.SendBody(body))
}

func (f *filter) begin(w *exchange.Response, contentType string, whole bool) error {
	f.engine, f.unsent, f.contentType = engines.Get(f.request.Service.Worker), w.Length, contentType
	f.headWaits = whole && w.Length != exchange.UnknownLength && w.Length <= pieceSize
	if f.headWaits {
		return f.Failure()
	}
	return f.sendHead(exchange.UnknownLength, whole)
}

func (f *filter) sendHead(length int64, whole bool) error {
	w := f.request.Response
	describeCoding(&w.Header, f.body.coding)
	plainLength := w.Length
	defer func() { w.Length = plainLength }()
	w.Length = length
	return f.Transport.SendHead(w, f.contentType, whole)
}

func (f *filter) SendBody(p []byte) error {
	if !f.Changes() {
		return f.Transport.SendBody(p)
	}
	if f.ended || f.err != nil || len(p) == 0 {
		return f.err
	}
	if f.unsent > 0 {
		f.unsent -= int64(len(p))
	}
	if f.goesAtOnce(len(p)) {
		f.send(p)
		return f.err
	}
	if f.headWaits && f.header == nil {
		f.header = append([]exchange.Field{}, f.request.Response.Header.List...)
	}
	f.queued.Add(p)
	return f.noteQueued()
}

// goesAtOnce spares the queue the end of a body, and a topic's message, whose sender paces itself.
func (f *filter) goesAtOnce(size int) bool {
	switch {
	case f.queued.Len() > 0 || size > pieceSize:
		return false
	case f.unsent == 0:
		return size <= budget.Allowance || f.engine.HasTime()
	default:
		return f.streamsEvents() && tasks.Current(f.request.Loop) == nil
	}
}

func (f *filter) streamsEvents() bool { return f.request.Response.EndEvents != nil }

// Chunked is false for a compressed body, whose chunks are made afterwards.
func (f *filter) Chunked() bool { return !f.Changes() && f.Transport.Chunked() }

func (f *filter) SendShared(s *buffer.Shared) error {
	switch {
	case !f.Changes():
		return f.Transport.SendShared(s)
	case f.ended || f.err != nil || f.unsent > 0 || len(s.Bytes()) <= pieceSize:
		return f.SendBody(s.Bytes())
	}
	f.queued.AddShared(s)
	return f.noteQueued()
}

func (f *filter) noteQueued() error {
	f.updateHeld()
	if !f.headWaits || f.unsent == 0 {
		f.engine.enqueue(f)
	}
	return cmp.Or(f.err, f.Failure())
}

func (f *filter) updateHeld() {
	change := f.queued.CapWith(0) - f.held
	f.held += change
	f.Hold(change)
}

// step compresses one piece of the queue. Once the filter has ended, its transport is another request's.
func (f *filter) step() {
	if f.queued.Len() == 0 {
		return
	}
	e := f.engine
	f.err = cmp.Or(f.err, f.Failure())
	if f.err == nil {
		e.plain = f.queued.MoveTo(e.plain[:0], min(f.queued.Len(), pieceSize))
		f.send(e.plain)
	}
	if f.err != nil {
		f.queued.Skip(f.queued.Len())
	}
	f.updateHeld()
	f.changed.Wake()
	if f.queued.Len() > 0 {
		e.enqueue(f)
	} else if f.flushDue {
		f.flushDue = false
		f.Transport.Flush()
	}
}

// send passes on a piece that nothing in the queue precedes.
func (f *filter) send(plain []byte) {
	f.ended = f.unsent == 0 && f.queued.Len() == 0
	out := f.engine.encode(&f.body, plain, f.streamsEvents(), f.ended)
	if f.headWaits {
		out, f.err = f.sendWaitingHead(plain, out)
	}
	if f.err == nil {
		f.err = f.Transport.SendBody(out)
	}
}

// sendWaitingHead returns the shorter form of the body, which is the one that it has announced.
func (f *filter) sendWaitingHead(plain, compressed []byte) ([]byte, error) {
	w := f.request.Response
	f.headWaits = false
	if f.header != nil {
		w.Header.List = f.header
	}
	if len(compressed) < len(plain) {
		return compressed, f.sendHead(int64(len(compressed)), true)
	}
	return plain, f.Transport.SendHead(w, f.contentType, true)
}

func (f *filter) Flush() {
	if f.inLine && f.engine.HasTime() {
		f.step()
	}
	f.flushDue = f.queued.Len() > 0
	f.Transport.Flush()
}

func (f *filter) queueHasRoom() bool {
	return !f.inLine || f.queued.Len() < budget.Piece(pieceSize)
}

func (f *filter) HasRoom() bool { return f.queueHasRoom() && f.Transport.HasRoom() }

func (f *filter) AwaitRoom(t *scheduler.Task) error {
	if err := f.changed.Until(t, f.queueHasRoom); err != nil {
		return err
	}
	return cmp.Or(f.err, f.Transport.AwaitRoom(t))
}

func (f *filter) Backlog() int { return f.queued.Len() + f.Transport.Backlog() }

func (f *filter) CatchUp(t *scheduler.Task) {
	if f.inLine && f.engine.HasTime() {
		f.step()
	}
	if f.inLine && f.queued.Len() > 0 {
		f.changed.Outlast(t, func() bool { return f.queued.Len() == 0 })
	}
}

// End finds the queue empty, unless the handler's task could not await, or the body is an error's.
func (f *filter) End(whole bool) error {
	if !f.Changes() || f.ended {
		return f.err
	}
	if whole {
		f.unsent = 0
		for f.queued.Len() > 0 {
			f.step()
		}
		if !f.ended && f.err == nil {
			f.send(nil)
		}
	}
	f.ended = true
	f.queued.Skip(f.queued.Len())
	f.updateHeld()
	f.changed.Wake()
	return f.err
}
