package h1

import (
	"net/http"
	"strconv"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

// responseFraming is how the client will find the end of a response.
type responseFraming struct {
	chunked    bool
	showsLoss  bool // the client can tell a body that was cut from a whole one
	closeAfter bool
}

func (s *connSession) HasRoom() bool { return !s.Full() }

func (s *connSession) Flush() { s.Conn.Flush() }

func (s *connSession) AwaitRoom(t *scheduler.Task) error {
	s.request.Timeline.AwaitClient(1)
	defer s.request.Timeline.AwaitClient(-1)
	return s.Conn.WaitDrain(t)
}

func (s *connSession) Backlog() int { return s.Conn.Buffered() }

func (s *connSession) Abort(cause error) { s.Conn.Abort(cause) }

func (s *connSession) write(p []byte) error {
	s.Progress(len(p))
	if s.addrs != nil && s.addrs.deadline != nil {
		s.addrs.deadline.queued(len(p))
	}
	more, err := session.Sockets.Queue(s.Conn, p) // every sender awaits room, or has a bound of its own
	if !more && err == nil && s.bodyPending() {
		s.beginReadingAhead()
	}
	return err
}

func (s *connSession) Inform(status int, fields *exchange.Fields) error {
	if s.parser.Minor == 0 {
		return nil
	}
	if status == http.StatusContinue {
		s.upload.continueOwed = false
	}
	s.scratch = appendFields(http1.AppendStatusLine(s.scratch[:0], status), fields)
	return s.write(append(s.scratch, "\r\n"...))
}

func (s *connSession) SendHead(w *exchange.Response, contentType string, whole bool) error {
	s.scratch = s.formatHead(w, contentType, whole)
	return s.write(s.scratch)
}

func (s *connSession) SendShort(w *exchange.Response, contentType string, body []byte) error {
	s.scratch = append(s.formatHead(w, contentType, true), body...)
	return s.write(s.scratch)
}

// formatHead also decides the response's framing.
func (s *connSession) formatHead(w *exchange.Response, contentType string, whole bool) []byte {
	s.upload.answered = whole
	connect := string(s.request.Method) == http.MethodConnect
	if w.Status == http.StatusOK && len(w.Header.List) == 0 && w.Length != exchange.UnknownLength && !w.Undated && !connect {
		s.framing.showsLoss = true
		out := s.service.plainHead.append(s.scratch[:0], s.service.Date(), contentType, w.Length)
		return append(s.appendConnection(out, whole), "\r\n"...)
	}
	out := http1.AppendStatusLine(s.scratch[:0], w.Status)
	hasDate, offersUpgrade := w.Undated, false
	if len(w.Header.List) > 0 {
		out = appendFields(out, &w.Header)
		for _, f := range w.Header.List {
			switch {
			case f.Is("Date"):
				hasDate = true
			case f.Is("Content-Type"):
				contentType = ""
			case f.Is("Connection"):
				s.framing.closeAfter = s.framing.closeAfter || exchange.HasToken(f.Value, "close")
				offersUpgrade = offersUpgrade || exchange.HasToken(f.Value, "upgrade")
			}
		}
	}
	if !hasDate {
		out = appendDate(out, s.service.Date())
	}
	if offersUpgrade {
		out = append(out, "Connection: Upgrade\r\n"...)
	}
	if connect && w.Status/100 != 2 {
		s.framing.closeAfter = true // what the client sent for the tunnel must not be taken for requests
	}
	switch {
	case w.Status == http.StatusSwitchingProtocols:
		s.framing = responseFraming{showsLoss: true, closeAfter: true} // unless it is handed over
	case connect && w.Status/100 == 2 && s.opensTunnel(whole):
		s.framing = responseFraming{closeAfter: true}
		out = s.appendConnection(appendContentType(out, contentType), whole)
	case w.Status == http.StatusNoContent, w.Status == http.StatusNotModified:
		s.framing.showsLoss = true
		out = s.appendConnection(out, whole)
	default:
		out = s.appendConnection(s.appendFraming(appendContentType(out, contentType), w), whole)
	}
	return append(out, "\r\n"...)
}

// opensTunnel reports whether bytes without framing follow the success of a CONNECT.
// Any other success is an ordinary response, as under net/http.
func (s *connSession) opensTunnel(whole bool) bool {
	if x := s.request.Adapter; x != nil {
		return x.Hijacking()
	}
	return !whole
}

func appendContentType(out []byte, contentType string) []byte {
	switch contentType {
	case "":
		return out
	case exchange.PlainText:
		return append(out, "Content-Type: "+exchange.PlainText+"\r\n"...)
	default:
		return http1.AppendField(out, "Content-Type", contentType)
	}
}

func appendFields(out []byte, h *exchange.Fields) []byte {
	for _, f := range h.List {
		if !f.IsFraming() {
			out = http1.AppendField(out, f.Name, f.Value)
		}
	}
	return out
}

func (s *connSession) appendFraming(out []byte, w *exchange.Response) []byte {
	s.framing.showsLoss = true
	switch {
	case w.Length != exchange.UnknownLength:
		out = strconv.AppendInt(append(out, "Content-Length: "...), w.Length, 10)
		return append(out, "\r\n"...)
	case !w.HasBody():
		return out
	case s.parser.Minor == 0:
		s.framing.showsLoss, s.framing.closeAfter = false, true
		return out
	}
	s.framing.chunked = true
	if s.request.Adapter == nil && w.Header.Get("Trailer") == "" { // an http.Handler announces its own
		for _, f := range w.Trailer.List {
			if !f.IsFraming() {
				out = http1.AppendField(out, "Trailer", f.Name)
			}
		}
	}
	return append(out, "Transfer-Encoding: chunked\r\n"...)
}

func (s *connSession) appendConnection(out []byte, whole bool) []byte {
	u := &s.upload
	// A streaming handler may yet read the body, but not one that the client was never asked for.
	if !u.skippable() && (whole || u.continueOwed) || whole && s.request.AwaitsBody() {
		s.framing.closeAfter = true
	}
	// A stop still answers requests that were pipelined behind this one.
	if s.service.closesAfterReply(s.Conn) && (s.Input.Len() == 0 || !u.done()) {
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

func (s *connSession) SendBody(p []byte) error {
	if !s.framing.chunked {
		return s.write(p)
	}
	// Errors last, so the final write reports them all.
	s.scratch = http1.AppendChunkSize(s.scratch[:0], len(p))
	_ = s.write(s.scratch)
	_ = s.write(p)
	return s.write(exchange.BytesOf("\r\n"))
}

func (s *connSession) Chunked() bool { return s.framing.chunked }

func (s *connSession) SendShared(shared *buffer.Shared) error {
	s.Progress(len(shared.Bytes()))
	_, err := session.Sockets.QueueShared(s.Conn, shared)
	return err
}

func (s *connSession) Failure() error {
	if s.Closing() {
		return reactor.ErrClosed
	}
	return nil
}

func (s *connSession) endChunks() error {
	s.scratch = append(appendFields(append(s.scratch[:0], "0\r\n"...), &s.response.Trailer), "\r\n"...)
	return s.write(s.scratch)
}
