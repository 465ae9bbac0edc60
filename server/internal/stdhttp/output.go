package stdhttp

import (
	"net/http"

	"github.com/rota/rota/internal/blocking/handoff"
	"github.com/rota/rota/internal/loopio/tasks"
)

// callOutput is a call as the reader of its buffer.
type callOutput Call

func (o *callOutput) Announce() { o.runner.core.Deliver(o) }

func (o *callOutput) Admit(size int) bool { return o.ahead.Admit(o.service, size) }

func (o *callOutput) Run() {
	if !o.ended {
		o.outputDue = true
		tasks.Wake(o.r.Task)
	}
}

// sendOutput sends the head, if that has not left, and what is in the buffer.
func (x *Call) sendOutput(whole bool) {
	w, transport := x.r.Response, x.r.Transport
	err := x.failure
	if err == nil && !w.Committed {
		err = x.commit(whole)
	}
	if err == nil && !transport.HasRoom() {
		held := handoff.Most()
		transport.Hold(held)
		err = transport.AwaitRoom(x.r.Task)
		transport.Hold(-held)
	}
	x.ahead.ReleaseAll()
	if data := x.out.Take(); data != nil {
		if err == nil && w.HasBody() {
			w.Written += int64(data.Len())
			err = transport.SendBody(data.B)
		}
		data.Put()
	}
	if err != nil {
		x.Abandon(err)
	}
}

func (x *Call) commit(whole bool) error {
	r, w, head := x.r, x.r.Response, &x.writer.head
	w.Header.List = append(w.Header.List[:0], head.fields...)
	w.Status, w.Length, w.Undated = head.status, head.length, head.undated
	if !whole {
		// A body without a length that is answered before its end is a conversation, which may pause.
		r.NoMinBodyRate = r.NoMinBodyRate || r.ContentLength < 0
		// Only a GET is asked for again. A stream that answers a POST is left to finish.
		x.events = r.MethodName() == http.MethodGet && head.streamsEvents()
		if x.events {
			r.BecomeStream()
		}
		if r.Transport.IsDraining() {
			x.Draining()
		}
	}
	if w.Status == http.StatusSwitchingProtocols {
		return w.CommitSwitch()
	}
	return w.Commit(head.contentType, whole)
}
