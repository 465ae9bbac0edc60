package route

import (
	"bytes"
	"encoding/hex"
	"path"
	"strings"
)

// cutSegment splits "/a/b" into "a" and "/b".
func cutSegment(p []byte) (segment, rest []byte) {
	i := 1
	for i < len(p) && p[i] != '/' {
		i++
	}
	return p[1:i], p[i:]
}

// isClean reports whether p, which starts with a slash, has no "." or ".."
// segment and no doubled slash.
func isClean(p []byte) bool {
	for i := 1; i < len(p); i++ {
		// '.' and '/' differ only in their last bit.
		if p[i]|1 != '/' || p[i-1] != '/' {
			continue
		}
		if s, _ := cutSegment(p[i-1:]); len(s) == 0 || string(s) == "." || string(s) == ".." {
			return false
		}
	}
	return true
}

// clean is [path.Clean], except that it keeps a final slash.
func clean(p string) string {
	cleaned := path.Clean(p)
	if cleaned != "/" && strings.HasSuffix(p, "/") {
		return cleaned + "/"
	}
	return cleaned
}

// location makes p fit to redirect to. Browsers read a leading "//" or "/\" as
// another host; cleaning removes the first and escaping the second.
func location(p string) string { return Escape([]byte(clean(p))) }

func needsEscape(c byte) bool {
	return c <= ' ' || c >= 0x7f || strings.IndexByte("\"#<>?\\^`{|}", c) >= 0
}

// Escape escapes the bytes that a URL's path cannot hold, and keeps the escapes that p has.
func Escape(p []byte) string {
	const upperHex = "0123456789ABCDEF"
	var out []byte
	for _, c := range p {
		if needsEscape(c) {
			out = append(out, '%', upperHex[c>>4], upperHex[c&0xf])
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

// appendUnescaped appends s with its percent-escapes decoded, or, like
// ServeMux, as it stands if one of them is malformed.
func appendUnescaped(dst, s []byte) []byte {
	start := len(dst)
	for i := 0; i < len(s); i++ {
		dst = append(dst, s[i])
		if s[i] != '%' {
			continue
		}
		if n, _ := hex.Decode(dst[len(dst)-1:], s[i+1:min(i+3, len(s))]); n != 1 {
			return append(dst[:start], s...)
		}
		i += 2
	}
	return dst
}

// stripPort follows ServeMux, where an IPv6 address loses its brackets along
// with its port.
func stripPort(host []byte) []byte {
	colon := bytes.LastIndexByte(host, ':')
	switch {
	case colon < 0:
		return host
	case host[0] == '[' && host[colon-1] == ']':
		return host[1 : colon-1]
	case bytes.IndexByte(host, ':') == colon:
		return host[:colon]
	}
	return host
}

func appendLower(dst, s []byte) []byte {
	for _, c := range s {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}
