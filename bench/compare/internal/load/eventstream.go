//go:build linux

package load

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/rota/rota/internal/wire/http1"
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
	head    []byte
	inBody  bool
	chunks  http1.Chunks
	events  int // Those that are complete.
	partial int // Bytes of the next.
}

func (s *eventStream) take(data []byte, want *transcript) error {
	if !s.inBody {
		s.head = append(s.head, data...)
		_, data, s.inBody = bytes.Cut(s.head, []byte("\r\n\r\n"))
		if !s.inBody {
			return nil
		}
		if err := checkStreamHeader(s.head); err != nil {
			return err
		}
	}
	for len(data) > 0 {
		text, used, err := s.chunks.Next(data, len(data), &http1.Limits{HeaderBytes: maxReply})
		if err := cmp.Or(err, s.takeText(text, want)); err != nil {
			return err
		}
		if s.chunks.Done() {
			return errors.New("it ended")
		}
		data = data[used:]
	}
	return nil
}

func (s *eventStream) takeText(text []byte, want *transcript) error {
	for len(text) > 0 {
		rest := want.event(s.events)[s.partial:]
		n := min(len(rest), len(text))
		if !bytes.Equal(text[:n], rest[:n]) {
			return fmt.Errorf("not event %d", s.events+1)
		}
		text, s.partial = text[n:], s.partial+n
		if n == len(rest) {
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
