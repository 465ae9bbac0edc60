package h1

import (
	"net/http"
	"strconv"

	"github.com/rota/rota/internal/wire/http1"
)

// headCache holds the start of the last plain head: a 200 with a length, and no fields of the handler's.
// Most replies of a second share it.
type headCache struct {
	date, contentType string
	text              []byte // up to the length's digits
}

// append appends a plain head, without the fields that depend on the connection and without its empty line.
func (c *headCache) append(out []byte, date, contentType string, length int64) []byte {
	if date != c.date || contentType != c.contentType {
		c.format(date, contentType)
	}
	return append(strconv.AppendUint(append(out, c.text...), uint64(length), 10), "\r\n"...)
}

func (c *headCache) format(date, contentType string) {
	c.date, c.contentType = date, contentType
	c.text = appendDate(http1.AppendStatusLine(c.text[:0], http.StatusOK), date)
	c.text = append(appendContentType(c.text, contentType), "Content-Length: "...)
}

func appendDate(out []byte, date string) []byte {
	return append(append(append(out, "Date: "...), date...), "\r\n"...)
}
