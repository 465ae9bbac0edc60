package server

import (
	"net/http"
	"strconv"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// responseFraming is how the client will find the end of a response.
type responseFraming struct {
	chunked    bool
	showsLoss  bool // the client can tell a body that was cut from a whole one
	closeAfter bool
}

func (s *http1Session) hasRoom() bool { return !s.full() }
func (s *http1Session) flush()        { s.conn.Flush() }

func (s *http1Session) awaitRoom(t *scheduler.Task) error {
	s.request.timeline.AwaitClient(1)
	defer s.request.timeline.AwaitClient(-1)
	return s.conn.WaitDrain(t)
}

func (s *http1Session) backlog() int      { return s.conn.Buffered() }
func (s *http1Session) abort(cause error) { s.conn.Abort(cause) }

func (s *http1Session) write(p []byte) error {
	s.progress(len(p))
	if s.peer != nil && s.peer.deadline != nil {
		s.peer.deadline.queued(len(p))
	}
	more, err := seam.Open(s.loop).Queue(s.conn, p) // every sender awaits room, or has a bound of its own
	if !more && err == nil && s.bodyPending() {
		s.beginReadingAhead()
	}
	return err
}

func (s *http1Session) inform(status int, fields *fieldList) error {
	if s.parser.Minor == 0 {
		return nil
	}
	if status == http.StatusContinue {
		s.upload.continueOwed = false
	}
	s.scratch = appendFields(http1.AppendStatusLine(s.scratch[:0], status), fields)
	return s.write(append(s.scratch, "\r\n"...))
}

func (s *http1Session) sendHead(w *response, contentType string, whole bool) error {
	s.scratch = s.formatHead(w, contentType, whole)
	return s.write(s.scratch)
}

func (s *http1Session) sendShort(w *response, contentType string, body []byte) error {
	s.scratch = append(s.formatHead(w, contentType, true), body...)
	return s.write(s.scratch)
}

// formatHead also decides the response's framing.
func (s *http1Session) formatHead(w *response, contentType string, whole bool) []byte {
	out := http1.AppendStatusLine(s.scratch[:0], w.status)
	hasDate, offersUpgrade := w.undated, false
	if len(w.header.fields) > 0 {
		out = appendFields(out, &w.header)
		for _, f := range w.header.fields {
			switch {
			case f.is("Date"):
				hasDate = true
			case f.is("Content-Type"):
				contentType = ""
			case f.is("Connection"):
				s.framing.closeAfter = s.framing.closeAfter || hasToken(f.value, "close")
				offersUpgrade = offersUpgrade || hasToken(f.value, "upgrade")
			}
		}
	}
	if !hasDate {
		out = append(out, s.service.date()...)
	}
	if offersUpgrade {
		out = append(out, "Connection: Upgrade\r\n"...)
	}
	connect := string(s.request.method) == http.MethodConnect
	if connect && w.status/100 != 2 {
		s.framing.closeAfter = true // what the client sent for the tunnel must not be taken for requests
	}
	s.upload.answered = whole
	switch {
	case w.status == http.StatusSwitchingProtocols:
		s.framing = responseFraming{showsLoss: true, closeAfter: true} // unless it is handed over
	case connect && w.status/100 == 2 && s.opensTunnel(whole):
		s.framing = responseFraming{closeAfter: true}
		out = s.appendConnection(appendContentType(out, contentType), whole)
	case w.status == http.StatusNoContent, w.status == http.StatusNotModified:
		s.framing.showsLoss = true
		out = s.appendConnection(out, whole)
	default:
		out = s.appendConnection(s.appendFraming(appendContentType(out, contentType), w), whole)
	}
	return append(out, "\r\n"...)
}

// opensTunnel reports whether bytes without framing follow the success of a CONNECT.
// Any other success is an ordinary response, as under net/http.
func (s *http1Session) opensTunnel(whole bool) bool {
	if x := s.request.std; x != nil {
		return x.hijacking()
	}
	return !whole
}

func appendContentType(out []byte, contentType string) []byte {
	switch contentType {
	case "":
		return out
	case plainText:
		return append(out, "Content-Type: "+plainText+"\r\n"...)
	default:
		return http1.AppendField(out, "Content-Type", contentType)
	}
}

// frames reports whether f is one that only the transport may set.
func (f field) frames() bool {
	return f.is("Content-Length") || f.is("Transfer-Encoding") || f.is("Connection")
}

func appendFields(out []byte, h *fieldList) []byte {
	for _, f := range h.fields {
		if !f.frames() {
			out = http1.AppendField(out, f.name, f.value)
		}
	}
	return out
}

func (s *http1Session) appendFraming(out []byte, w *response) []byte {
	s.framing.showsLoss = true
	switch {
	case w.length != unknownLength:
		out = strconv.AppendInt(append(out, "Content-Length: "...), w.length, 10)
		return append(out, "\r\n"...)
	case !w.hasBody():
		return out
	case s.parser.Minor == 0:
		s.framing.showsLoss, s.framing.closeAfter = false, true
		return out
	}
	s.framing.chunked = true
	if w.header.Get("Trailer") == "" {
		for _, f := range w.trailer.fields {
			if !f.frames() {
				out = http1.AppendField(out, "Trailer", f.name)
			}
		}
	}
	return append(out, "Transfer-Encoding: chunked\r\n"...)
}

func (s *http1Session) appendConnection(out []byte, whole bool) []byte {
	u := &s.upload
	// A streaming handler may yet read the body, but not one that the client was never asked for.
	if !u.skippable() && (whole || u.continueOwed) || whole && s.request.awaitsBody() {
		s.framing.closeAfter = true
	}
	// A stop still answers requests that were pipelined behind this one.
	if s.service.windsDown(s.conn) && (s.input.Len() == 0 || !u.done()) {
		s.framing.closeAfter = true
	}
	switch {
	case s.framing.closeAfter:
		return append(out, "Connection: close\r\n"...)
	case s.parser.Minor == 0:
		return append(out, "Connection: keep-alive\r\n"...)
	default:
		return out
	}
}

func (s *http1Session) sendBody(p []byte) error {
	if !s.framing.chunked {
		return s.write(p)
	}
	// Errors last, so the final write reports them all.
	s.scratch = http1.AppendChunkSize(s.scratch[:0], len(p))
	_ = s.write(s.scratch)
	_ = s.write(p)
	return s.write(bytesOf("\r\n"))
}

func (s *http1Session) chunked() bool { return s.framing.chunked }

func (s *http1Session) sendShared(shared *buffer.Shared) error {
	s.progress(len(shared.Bytes()))
	_, err := seam.Open(s.loop).QueueShared(s.conn, shared)
	return err
}

func (s *http1Session) failure() error {
	if s.closing() {
		return reactor.ErrClosed
	}
	return nil
}

func (s *http1Session) endBody() error {
	if !s.framing.chunked {
		return nil
	}
	s.scratch = append(appendFields(append(s.scratch[:0], "0\r\n"...), &s.response.trailer), "\r\n"...)
	return s.write(s.scratch)
}
