package http1

import (
	"net/http"
	"strconv"
	"strings"
)

var statusLines = func() (lines [http.StatusNetworkAuthenticationRequired + 1]string) {
	for status := range lines {
		if text := http.StatusText(status); text != "" {
			lines[status] = "HTTP/1.1 " + strconv.Itoa(status) + " " + text + "\r\n"
		}
	}
	return lines
}()

// AppendStatusLine appends a line such as "HTTP/1.1 200 OK\r\n". The status
// must have three digits; an unknown one gets an empty reason phrase.
func AppendStatusLine(dst []byte, status int) []byte {
	if uint(status) < uint(len(statusLines)) && statusLines[status] != "" {
		return append(dst, statusLines[status]...)
	}
	dst = append(dst, "HTTP/1.1 "...)
	dst = strconv.AppendInt(dst, int64(status), 10)
	return append(dst, " \r\n"...)
}

// AppendField appends "name: value\r\n". Control bytes in value other than tab
// become spaces, so that it cannot start another field. The name must satisfy
// [ValidName].
func AppendField(dst []byte, name, value string) []byte {
	dst = append(dst, name...)
	dst = append(dst, ": "...)
	start := len(dst)
	dst = append(dst, value...)
	for i := start; ; i++ {
		i = skipText(dst, i)
		if i >= len(dst) {
			return append(dst, "\r\n"...)
		}
		if dst[i] != '\t' {
			dst[i] = ' '
		}
	}
}

// CleanValue returns value as [AppendField] would send it, less the whitespace around it.
func CleanValue(value string) string {
	if trimmed, clean := TrimValue(value); clean {
		return trimmed
	}
	return strings.Trim(string(AppendField(nil, "", value)[len(": "):][:len(value)]), " \t")
}

// AppendChunkSize appends the line that starts a chunk of n bytes.
func AppendChunkSize(dst []byte, n int) []byte {
	return append(strconv.AppendInt(dst, int64(n), 16), "\r\n"...)
}
