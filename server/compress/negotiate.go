package compress

// This file decides whether a response is compressed, and changes its header to match.

import (
	"net/http"
	"slices"
	"strings"

	"github.com/rota/rota/server/internal/exchange"
)

// minLength is the size below which a coding's own bytes would take most of the saving.
const minLength = 256

// choose returns the coding for an Accept-Encoding field, or identity. Between equals it prefers zstd, which is quicker.
func choose(accepted string) coding {
	chosen, best := identity, 0.0
	for _, c := range [...]coding{zstdCoding, gzipCoding} {
		if weight := exchange.CodingWeight(accepted, string(c)); weight > best {
			chosen, best = c, weight
		}
	}
	if exchange.CodingWeight(accepted, string(identity)) > best {
		return identity
	}
	return chosen
}

// shrinks reports whether bodies of this type are worth compressing. Most other types are compressed already.
func shrinks(contentType string) bool {
	name, _, _ := strings.Cut(contentType, ";")
	name = strings.ToLower(strings.TrimSpace(name))
	switch name {
	case "application/json", "application/javascript", "application/x-javascript", "application/ecmascript", "application/xml",
		"application/x-ndjson", "application/ndjson", "application/jsonl", "application/json-seq", "application/yaml", "application/x-yaml",
		"application/toml", "application/sql", "application/rtf", "application/graphql", "application/x-www-form-urlencoded",
		"application/wasm", "application/openmetrics-text", "application/vnd.ms-fontobject", "font/ttf", "font/otf",
		"image/bmp", "image/x-icon", "image/vnd.microsoft.icon":
		return true
	}
	// The streams of gRPC and Connect compress each message themselves, and their clients expect no more.
	if strings.HasPrefix(name, "application/grpc") || strings.HasPrefix(name, "application/connect+") {
		return false
	}
	return strings.HasPrefix(name, "text/") || strings.HasSuffix(name, "+json") || strings.HasSuffix(name, "+xml") || strings.HasSuffix(name, "+yaml")
}

// pinsBytes reports whether f says that the body must reach the client as it is.
func pinsBytes(f exchange.Field) bool {
	return f.Is("Content-Encoding") && f.Value != "" || f.Is("Cache-Control") && exchange.HasToken(f.Value, "no-transform") || f.IsDigest()
}

func namesAcceptEncoding(f exchange.Field) bool {
	return f.Is("Vary") && (exchange.HasToken(f.Value, "Accept-Encoding") || exchange.HasToken(f.Value, "*"))
}

// negotiate returns the coding for w's body. It sets Vary if another request for the same thing could get another coding.
func negotiate(w *exchange.Response, contentType string) coding {
	r, header := w.Request, &w.Header
	if own := header.Get("Content-Type"); own != "" {
		contentType = own
	}
	untypedRepeat := w.Status == http.StatusNotModified && contentType == ""
	switch {
	case w.Status < http.StatusOK || w.Status == http.StatusNoContent || string(r.Method) == http.MethodConnect:
		return identity
	case !untypedRepeat && !shrinks(contentType) || slices.ContainsFunc(header.List, pinsBytes) || slices.ContainsFunc(w.Trailer.List, exchange.Field.IsDigest):
		return identity
	case !slices.ContainsFunc(header.List, namesAcceptEncoding):
		addVary(header)
	}
	switch {
	case w.Status == http.StatusNotModified:
		// A cache updates the response that has this very tag.
		if tag := header.Get("ETag"); tag != "" && strings.Contains(r.Transport.HeaderList("If-None-Match"), "W/"+tag) {
			weakenTag(header)
		}
		return identity
	case r.IsHead() || w.Status == http.StatusPartialContent || header.Get("Content-Range") != "":
		return identity
	case w.Length != exchange.UnknownLength && w.Length < minLength:
		return identity
	default:
		return choose(r.Transport.HeaderList("Accept-Encoding"))
	}
}

// addVary extends a field that is there, as some caches read only one.
func addVary(header *exchange.Fields) {
	for i, f := range slices.Backward(header.List) {
		if f.Is("Vary") && f.Value != "" {
			header.List[i].Value += ", Accept-Encoding"
			return
		}
	}
	header.Add("Vary", "Accept-Encoding")
}

// describeCoding leaves no field that would let a client ask for a range of the compressed bytes, which can differ each time.
func describeCoding(header *exchange.Fields, c coding) {
	header.Set("Content-Encoding", string(c))
	header.Del("Content-Length")
	header.Del("Accept-Ranges")
	weakenTag(header)
}

func weakenTag(header *exchange.Fields) {
	for i, f := range header.List {
		if f.Is("ETag") && !strings.HasPrefix(f.Value, "W/") {
			header.List[i].Value = "W/" + f.Value
		}
	}
}
