package server

import (
	"net/http"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/blocking/handoff"
)

// stdOutput is an exchange as the reader of its box.
type stdOutput stdExchange

func (o *stdOutput) Announce() { seam.Open(o.runners.loop).Deliver(o) }

func (o *stdOutput) Admit(size int) bool { return o.ahead.admit(o.service, size) }

func (o *stdOutput) Run() {
	if !o.ended {
		o.outputDue = true
		seam.Open(o.runners.loop).Wake(o.r.task)
	}
}

// sendOutput sends the head, if that has not left, and what is in the box.
func (x *stdExchange) sendOutput(whole bool) {
	w, transport := x.r.response, x.r.transport
	err := x.failure
	if err == nil && !w.committed {
		err = x.commit(whole)
	}
	if err == nil && !transport.hasRoom() {
		held := handoff.Most()
		transport.hold(held)
		err = transport.awaitRoom(x.r.task)
		transport.hold(-held)
	}
	x.ahead.releaseAll()
	if data := x.out.Take(); data != nil {
		if err == nil && w.hasBody() {
			w.written += int64(data.Len())
			err = transport.sendBody(data.B)
		}
		data.Put()
	}
	if err != nil {
		x.abandon(err)
	}
}

func (x *stdExchange) commit(whole bool) error {
	r, w, head := x.r, x.r.response, &x.writer.head
	w.header.fields = append(w.header.fields[:0], head.fields...)
	w.status, w.length, w.undated = head.status, head.length, head.undated
	if !whole {
		// A body without a length that is answered before its end is a conversation, which may pause.
		r.patient = r.patient || r.contentLength < 0
		// Only a GET is asked for again. A stream that answers a POST is left to finish.
		if x.events = r.methodName() == http.MethodGet && head.streamsEvents(); r.transport.isDraining() {
			x.draining()
		}
	}
	if w.status == http.StatusSwitchingProtocols {
		return w.commitSwitch()
	}
	return w.commit(head.contentType, whole)
}
