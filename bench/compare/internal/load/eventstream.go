//go:build linux

package load

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// transcript is the events that every stream must carry, each formatted once.
type transcript [][]byte

func (t *transcript) event(index int) []byte {
	for len(*t) <= index {
		*t = append(*t, fmt.Appendf(nil, "id: %d\ndata: tick %[1]d\n\n", len(*t)+1))
	}
	return (*t)[index]
}

// eventStream checks a response as it arrives, however it is cut into reads and
// chunks. net/http's reader would need a goroutine for each.
type eventStream struct {
	pending []byte // The start of the header, or of a chunk.
	inBody  bool
	events  int // Those that are complete.
	partial int // Bytes of the next.
}

func (s *eventStream) take(data []byte, want *transcript) error {
	if len(s.pending) > 0 {
		data = append(s.pending, data...)
	}
	for len(data) > 0 {
		used, err := s.takePart(data, want)
		if err != nil {
			return err
		}
		if used == 0 {
			break
		}
		data = data[used:]
	}
	if len(data) > maxReply {
		return errors.New("an overlong header or chunk")
	}
	s.pending = append(s.pending[:0], data...)
	return nil
}

// takePart uses the header or one chunk, or nothing if that is incomplete.
func (s *eventStream) takePart(data []byte, want *transcript) (used int, err error) {
	if !s.inBody {
		var body []byte
		if _, body, s.inBody = bytes.Cut(data, []byte("\r\n\r\n")); !s.inBody {
			return 0, nil
		}
		return len(data) - len(body), checkStreamHeader(data[:len(data)-len(body)])
	}
	const lineEnd = "\r\n"
	line, rest, found := bytes.Cut(data, []byte(lineEnd))
	if !found {
		return 0, nil
	}
	size, err := strconv.ParseUint(string(line), 16, 16)
	switch {
	case err != nil:
		return 0, err
	case size == 0:
		return 0, errors.New("it ended")
	case len(rest) < int(size)+len(lineEnd):
		return 0, nil
	case !bytes.HasPrefix(rest[size:], []byte(lineEnd)):
		return 0, errors.New("a chunk is longer than it says")
	}
	return len(line) + int(size) + 2*len(lineEnd), s.takeText(rest[:size], want)
}

func (s *eventStream) takeText(text []byte, want *transcript) error {
	for len(text) > 0 {
		rest := want.event(s.events)[s.partial:]
		n := min(len(rest), len(text))
		if !bytes.Equal(text[:n], rest[:n]) {
			return fmt.Errorf("not event %d", s.events+1)
		}
		if text, s.partial = text[n:], s.partial+n; n == len(rest) {
			s.events, s.partial = s.events+1, 0
		}
	}
	return nil
}

func checkStreamHeader(header []byte) error {
	reply, err := http.ReadResponse(bufio.NewReaderSize(bytes.NewReader(header), len(header)), nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	switch {
	case reply.StatusCode != http.StatusOK:
		return errors.New("the status is not 200")
	case reply.Header.Get("Content-Type") != "text/event-stream":
		return errors.New("not text/event-stream")
	case !slices.Contains(reply.TransferEncoding, "chunked"):
		return errors.New("not chunked")
	}
	return nil
}
