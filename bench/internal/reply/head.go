package reply

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/rota/rota/internal/wire/http1"
)

const versionPrefix = "HTTP/1."

var (
	errNotHTTP = fmt.Errorf("%w: it is not HTTP/1", ErrBad)
	errField   = fmt.Errorf("%w: a header field has no colon", ErrBad)
	errLength  = fmt.Errorf("%w: its Content-Length is not one number", ErrBad)
)

// head is what matters in the head of a response.
type head struct {
	status           int
	length           int64 // of the body that is still to come; -1 if not stated
	http10           bool
	close, keepAlive bool
	encoded, chunked bool
	accept           string // Sec-WebSocket-Accept
}

// mayStartResponse spares a wait for the end of a line that another protocol will never send.
func mayStartResponse(start []byte) bool {
	n := min(len(start), len(versionPrefix))
	return string(start[:n]) == versionPrefix[:n] || string(start) == "\r"
}

func (h *head) begin(line []byte) error {
	const codeAt, codeEnd = len("HTTP/1.1 "), len("HTTP/1.1 200")
	if len(line) < codeEnd || string(line[:len(versionPrefix)]) != versionPrefix ||
		line[codeAt-1] != ' ' || len(line) > codeEnd && line[codeEnd] != ' ' {
		return errNotHTTP
	}
	minor, status := decimal(line[len(versionPrefix):codeAt-1]), decimal(line[codeAt:codeEnd])
	if minor < 0 || status < http.StatusContinue {
		return errNotHTTP
	}
	*h = head{status: int(status), length: -1, http10: minor == 0}
	return nil
}

func (h *head) addField(line []byte) error {
	if line[0] == ' ' || line[0] == '\t' {
		return nil // the rest of a folded value
	}
	name, value, found := bytes.Cut(line, []byte{':'})
	switch {
	case !found:
		return errField
	case http1.EqualFold(name, "content-length"):
		length := decimal(bytes.TrimSpace(value))
		if length < 0 || h.length >= 0 && h.length != length {
			return errLength
		}
		h.length = length
	case http1.EqualFold(name, "connection"):
		for option := range bytes.SplitSeq(value, []byte{','}) {
			option = bytes.TrimSpace(option)
			h.close = h.close || http1.EqualFold(option, "close")
			h.keepAlive = h.keepAlive || http1.EqualFold(option, "keep-alive")
		}
	case http1.EqualFold(name, "transfer-encoding"):
		final := value[bytes.LastIndexByte(value, ',')+1:]
		h.encoded, h.chunked = true, http1.EqualFold(bytes.TrimSpace(final), "chunked")
	case h.status == http.StatusSwitchingProtocols && http1.EqualFold(name, "sec-websocket-accept"):
		h.accept = string(bytes.TrimSpace(value))
	}
	return nil
}

// next returns what follows the head, by section 6.3 of RFC 9112.
func (h *head) next(bodiless bool) part {
	switch {
	case h.status == http.StatusSwitchingProtocols:
		return complete
	case h.status < http.StatusOK:
		return statusLine
	case bodiless || h.status == http.StatusNoContent || h.status == http.StatusNotModified:
		return complete
	case h.chunked:
		return chunkedBody
	case h.encoded || h.length < 0:
		return endlessBody
	case h.length == 0:
		return complete
	default:
		return sizedBody
	}
}

func (h *head) last() bool {
	return h.close || h.http10 && !h.keepAlive || h.status == http.StatusSwitchingProtocols
}

// decimal returns -1 unless text is 1 to 18 digits.
func decimal(text []byte) (n int64) {
	if len(text) == 0 || len(text) > 18 {
		return -1
	}
	for _, digit := range text {
		if digit < '0' || digit > '9' {
			return -1
		}
		n = n*10 + int64(digit-'0')
	}
	return n
}
