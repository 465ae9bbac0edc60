package files

import (
	"bytes"
	"net/url"
	"runtime"
	"strings"
)

// longestName is Linux's PATH_MAX.
const longestName = 4096

// unescape returns a path without its first slash. An escaped slash is part of a name, which no file has.
func unescape(escaped []byte) (name string, ok bool) {
	escaped, ok = bytes.CutPrefix(escaped, []byte("/"))
	if !ok || bytes.IndexByte(escaped, '%') < 0 {
		return string(escaped), ok
	}
	name, err := url.PathUnescape(string(escaped))
	return name, err == nil && strings.Count(name, "/") == bytes.Count(escaped, []byte("/"))
}

// allows reports whether name is clean, stays under the root, and is not hidden.
func (h *Handler) allows(name string) bool {
	for segment := range strings.SplitSeq(name, "/") {
		if !isPlainSegment(segment) || segment[0] == '.' && !h.cfg.Dotfiles && segment != ".well-known" {
			return false
		}
	}
	return len(name) <= longestName
}

// isPlainSegment differs from [fs.ValidPath] in allowing names that are not UTF-8, as disks do.
func isPlainSegment(segment string) bool {
	if runtime.GOOS == "windows" && strings.ContainsAny(segment, `\:`) {
		return false
	}
	return segment != "" && segment != "." && segment != ".." && strings.IndexByte(segment, 0) < 0 && strings.IndexByte(segment, '/') < 0
}
