package exchange

// This file decides which of a handler's fields stay on the response to its error.

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// bodyFields describe the body that a handler meant to send, and would mislead on an error's.
var bodyFields = []string{
	"Content-Type", "Content-Length", "Content-Encoding", "Content-Disposition", "ETag", "Last-Modified", "Location", "Trailer",
}

// cacheFields hold directives for caches. A CDN obeys its own in the place of Cache-Control (RFC 9213).
var cacheFields = []string{"Cache-Control", "CDN-Cache-Control", "Surrogate-Control"}

// keepForError leaves the fields that also suit an error, such as Retry-After and those for CORS. Of
// those for caches it leaves what forbids storing, and drops what would let an error be served as fresh.
func (h *Fields) keepForError() {
	h.err = nil
	for i, f := range h.List {
		if slices.ContainsFunc(cacheFields, f.Is) {
			h.List[i].Value = cacheRestrictions(f.Value)
		}
	}
	h.List = slices.DeleteFunc(h.List, func(f Field) bool {
		switch {
		case slices.ContainsFunc(cacheFields, f.Is):
			return f.Value == ""
		case f.Is("Expires"):
			at, _ := http.ParseTime(f.Value) // what is no date, such as "0", means the past
			return at.After(time.Now())
		default:
			return slices.ContainsFunc(bodyFields, f.Is) || f.IsDigest()
		}
	})
}

func cacheRestrictions(directives string) string {
	var kept []string
	for directive := range Tokens(directives) {
		switch strings.ToLower(directive) {
		case "no-store", "no-cache", "private", "must-revalidate", "proxy-revalidate", "no-transform", "max-age=0", "s-maxage=0":
			kept = append(kept, directive)
		}
	}
	return strings.Join(kept, ", ")
}
