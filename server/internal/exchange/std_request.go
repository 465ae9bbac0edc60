package exchange

// This file has the parts of an http.Request that every transport fills in the same way.

import (
	"net/http"
	"net/url"
	"strings"
)

var replyBadTarget = &ErrorReply{Status: http.StatusBadRequest, Message: "malformed request target"}

// FramingFields cannot be trailers.
var FramingFields = [...]string{"Content-Length", "Trailer", "Transfer-Encoding"}

// SetURL parses r.RequestURI, into target if that is quick. path and query are its parts, if it begins with its path.
func SetURL(r *http.Request, target *url.URL, path, query string) error {
	if !isPlainPath(path) {
		return parseTarget(r)
	}
	target.Path, target.RawQuery = path, query
	target.ForceQuery = len(r.RequestURI) == len(path)+len("?")
	r.URL = target
	return nil
}

// isPlainPath reports whether path is the same escaped and unescaped.
func isPlainPath(path string) bool {
	for i := range len(path) {
		if c := path[i]; (c|0x20)-'a' >= 26 && (c < '+' || c > ';') && c != '_' {
			return false
		}
	}
	return path != ""
}

func parseTarget(r *http.Request) (err error) {
	target, isAuthority := r.RequestURI, r.Method == http.MethodConnect && !strings.HasPrefix(r.RequestURI, "/")
	if isAuthority {
		target = "http://" + target
	}
	if r.URL, err = url.ParseRequestURI(target); err != nil {
		return AsError(replyBadTarget)
	}
	if isAuthority {
		r.URL.Scheme = ""
	}
	return nil
}

// AnnouncedTrailers turns the Trailer field of header into the keys of a new one.
func AnnouncedTrailers(header http.Header) (trailer http.Header) {
	for name := range Tokens(strings.Join(header["Trailer"], ",")) {
		if trailer == nil {
			trailer = http.Header{}
		}
		trailer[http.CanonicalHeaderKey(name)] = nil
	}
	delete(header, "Trailer")
	return trailer
}
