package h2client

import (
	"github.com/rota/rota/internal/wire/http2"
)

// Open starts a request.
func (s *Session[T]) Open(tag T, request *Request) {
	st := s.newStream()
	*st = stream[T]{tag: tag, id: s.nextID, bodiless: request.Bodiless, unsent: request.Body, window: s.streamWindow}
	s.streams[st.id] = st
	s.nextID += 2
	s.closing = s.nextID > http2.MaxStream

	start := len(s.out)
	s.out = s.appendFields(http2.BeginHeaders(s.out), request)
	s.out = http2.EndHeaders(s.out, start, st.id, len(st.unsent) == 0)
	s.enqueue(st)
}

func (s *Session[T]) newStream() *stream[T] {
	last := len(s.spare) - 1
	if last < 0 {
		return new(stream[T])
	}
	st := s.spare[last]
	s.spare = s.spare[:last]
	return st
}

func (s *Session[T]) appendFields(dst []byte, request *Request) []byte {
	if s.blockOf == request {
		return append(dst, s.block...)
	}
	start := len(dst)
	for _, f := range request.Fields {
		dst = s.encoder.AppendField(dst, f.Name, f.Value)
	}
	// A field of one byte is an index, which leaves the table as it is.
	s.blockOf = nil
	if len(dst)-start == len(request.Fields) {
		s.block, s.blockOf = append(s.block[:0], dst[start:]...), request
	}
	return dst
}

func (s *Session[T]) enqueue(st *stream[T]) {
	if len(st.unsent) > 0 && st.window > 0 && !st.queued {
		st.queued = true
		s.senders.Push(st.id)
	}
}

// Output appends what there is to send. It adds pieces of bodies only while dst is shorter than limit.
// Bodies go one after another, as far as their windows allow.
func (s *Session[T]) Output(dst []byte, limit int) []byte {
	dst, s.out = append(dst, s.out...), s.out[:0]
	for len(dst) < limit && s.window > 0 && s.senders.Len() > 0 {
		switch st := s.streams[s.senders.At(0)]; {
		case st == nil:
			s.senders.Pop()
		case len(st.unsent) == 0 || st.window <= 0:
			st.queued = false
			s.senders.Pop()
		default:
			dst = s.appendData(dst, st)
		}
	}
	return dst
}

func (s *Session[T]) appendData(dst []byte, st *stream[T]) []byte {
	n := min(len(st.unsent), st.window, s.window, http2.MaxPayload)
	last := n == len(st.unsent)
	dst = append(http2.AppendDataHeader(dst, st.id, n, last), st.unsent[:n]...)
	st.unsent, st.window, s.window = st.unsent[n:], st.window-n, s.window-n
	if last && st.answered {
		s.release(st)
	}
	return dst
}

// Goodbye appends the GOAWAY that comes before an orderly close.
func Goodbye(dst []byte) []byte { return http2.AppendGoAway(dst, 0, http2.NoError, "") }
