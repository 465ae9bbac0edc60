package http2

import (
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http2/hpack"

	"github.com/rota/rota/internal/wire/http1"
)

// tableSize is the default size of HPACK's dynamic table, which Rota never changes.
const tableSize = 4096

// smallestCookie is what an empty one counts for, which bounds their number.
const smallestCookie = 16

var errCompression = &Error{CompressionError, "a header block cannot be decoded"}

// Field is a field of a head or a trailer. A [Decoder] gives its name in lower case.
type Field struct{ Name, Value string }

// HeaderOf returns fields in net/http's form.
func HeaderOf(fields []Field) http.Header {
	all, values := make(http.Header, len(fields)), make([]string, len(fields))
	for i, f := range fields {
		name := http.CanonicalHeaderKey(f.Name)
		if earlier := all[name]; earlier != nil {
			all[name] = append(earlier, f.Value)
		} else {
			values[i] = f.Value
			all[name] = values[i : i+1 : i+1]
		}
	}
	return all
}

// Head is a decoded header block: that of a request or a response, or a trailer.
type Head struct {
	Method, Scheme, Authority, Path, Status string
	// Fields has the others. It is cut short if they are beyond the limits.
	Fields []Field
	// ContentLength is -1 if there is none.
	ContentLength int64
	// Size and Count measure all of the others, as HTTP/1 would spell them.
	Size, Count int

	pseudo    pseudoFields
	malformed bool
}

// pseudoFields is a set of those whose names begin with a colon.
type pseudoFields uint8

const (
	hasMethod pseudoFields = 1 << iota
	hasScheme
	hasAuthority
	hasPath
	hasStatus
)

// IsRequest reports whether h is a well-formed one (RFC 9113, section 8.3.1).
func (h *Head) IsRequest() bool {
	if h.Method == http.MethodConnect {
		return !h.malformed && h.pseudo == hasMethod|hasAuthority
	}
	return !h.malformed && h.pseudo&^hasAuthority == hasMethod|hasScheme|hasPath && h.Path != ""
}

// ResponseStatus returns the status of a well-formed response, or else 0.
func (h *Head) ResponseStatus() int {
	status, _ := strconv.Atoi(h.Status)
	if h.malformed || h.pseudo != hasStatus || len(h.Status) != 3 || status < 100 {
		return 0
	}
	return status
}

// IsTrailer reports whether h is a well-formed one.
func (h *Head) IsTrailer() bool { return !h.malformed && h.pseudo == 0 }

// Reset lets go of h's strings, and keeps the capacity of Fields.
func (h *Head) Reset() {
	clear(h.Fields)
	*h = Head{Fields: h.Fields[:0]}
}

// Decoder decompresses the header blocks of one connection. Its zero value is ready, and it must not be copied.
type Decoder struct {
	hpack  *hpack.Decoder
	head   *Head
	limits *Limits
	size   int // of the block so far
}

// Decode fills in head, which must be empty. Every block of a connection must pass through it, wanted or not.
func (d *Decoder) Decode(head *Head, block []byte, limits *Limits) *Error {
	if d.hpack == nil {
		d.hpack = hpack.NewDecoder(tableSize, d.add)
	}
	d.head, d.limits, d.size, head.ContentLength = head, limits, 0, -1
	_, err := d.hpack.Write(block)
	d.head = nil
	switch {
	case d.size > limits.fatalSize():
		return errBlockTooLarge
	case err != nil || d.hpack.Close() != nil:
		return errCompression
	case len(block) > tableSize/8:
		d.forgetBlock()
	}
	return nil
}

var oneStaticField = []byte{0x82}

// forgetBlock gives hpack another block to refer to, or an idle connection would keep its last in memory.
func (d *Decoder) forgetBlock() {
	_, _ = d.hpack.Write(oneStaticField) // it is valid
	_ = d.hpack.Close()
}

func (d *Decoder) add(f hpack.HeaderField) {
	h, size := d.head, len(f.Name)+len(": \r\n")+len(f.Value)
	d.size += size
	switch {
	case h == nil:
	case d.size > d.limits.fatalSize():
		d.hpack.SetEmitEnabled(false)
	case strings.HasPrefix(f.Name, ":"):
		h.addPseudo(f.Name, f.Value)
	case f.Name == "cookie" && len(h.Fields) > 0 && h.Fields[len(h.Fields)-1].Name == "cookie":
		// Clients send each cookie apart, where HTTP/1 has one field for all.
		h.Size += max(len("; ")+len(f.Value), smallestCookie)
		h.addField(f.Name, f.Value, d.limits)
	default:
		h.Size += size
		h.Count++
		h.addField(f.Name, f.Value, d.limits)
	}
}

func (h *Head) addPseudo(name, value string) {
	var which pseudoFields
	switch name {
	case ":method":
		which, h.Method = hasMethod, value
	case ":scheme":
		which, h.Scheme = hasScheme, value
	case ":authority":
		which, h.Authority = hasAuthority, value
	case ":path":
		which, h.Path = hasPath, value
	case ":status":
		which, h.Status = hasStatus, value
	}
	h.malformed = h.malformed || which == 0 || h.pseudo&which != 0 || h.Count > 0
	h.pseudo |= which
}

func (h *Head) addField(name, value string, limits *Limits) {
	if h.Size > limits.Bytes || h.Count > limits.Fields {
		return
	}
	// RFC 9113 forbids space around a value, but real clients send it, and HTTP/1 drops it.
	value, clean := http1.TrimValue(value)
	switch {
	case !clean || !http1.ValidLowerName(name) || IsConnectionField(name) || name == "te" && !strings.EqualFold(value, "trailers"):
		h.malformed = true
	case name == "content-length":
		length, err := strconv.ParseUint(value, 10, 63)
		h.malformed = h.malformed || err != nil || h.ContentLength >= 0 && h.ContentLength != int64(length)
		h.ContentLength = int64(length)
	}
	h.Fields = append(h.Fields, Field{name, value})
}

// IsConnectionField reports whether a name, in lower case, is one that only HTTP/1 allows (RFC 9113, section 8.2.2).
func IsConnectionField(name string) bool {
	switch name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade":
		return true
	default:
		return false
	}
}
