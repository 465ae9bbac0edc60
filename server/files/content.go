package files

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// content is an [http.Handler] for one request, which sends one version of a file.
type content struct {
	*version
	contentType, coding string
	body                io.ReadSeeker
	err                 error // why the body was cut short
}

func (c *content) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("ETag", c.etag)
	if header.Get("Content-Type") == "" {
		header.Set("Content-Type", c.contentType)
	}
	if !c.honours(r.Header.Get("Range")) {
		r.Header.Del("Range")
	}
	http.ServeContent(contentWriter{w, c}, r, "", c.modified, c.body)
}

// honours is false for another unit, which RFC 9110 says to ignore, and for several
// ranges of a sibling, as a client would try to decompress the multipart body.
func (c *content) honours(ranges string) bool {
	return c.seeks() && strings.HasPrefix(ranges, "bytes=") && (c.coding == "" || !strings.Contains(ranges, ","))
}

func (c *content) seeks() bool {
	_, cannot := c.body.(unseekable)
	return !cannot
}

type contentWriter struct {
	http.ResponseWriter
	content *content
}

// WriteHeader names the coding only now. If ServeContent saw it, it would send no length.
func (w contentWriter) WriteHeader(status int) {
	if w.content.coding != "" && status < http.StatusMultipleChoices {
		w.Header().Set("Content-Encoding", w.content.coding)
	}
	if status == http.StatusPreconditionFailed { // it has no body
		w.Header().Del("Content-Type")
	}
	if !w.content.seeks() {
		w.Header().Del("Accept-Ranges")
	}
	w.ResponseWriter.WriteHeader(status)
}

// ReadFrom keeps sendfile within reach, and notes the error that ServeContent drops.
func (w contentWriter) ReadFrom(source io.Reader) (int64, error) {
	n, err := io.Copy(w.ResponseWriter, source)
	if err != nil {
		w.content.err = fmt.Errorf("send %s: %w", w.content.name, err)
	}
	return n, err
}

// unseekable is a file that can only be read through, as in a zip archive. It
// answers the two seeks with which ServeContent finds the size.
type unseekable struct {
	io.Reader
	size int64
}

func (u unseekable) Seek(_ int64, whence int) (int64, error) {
	if whence == io.SeekEnd {
		return u.size, nil
	}
	return 0, nil
}
