package http1

import "testing"

func TestAppendedLines(t *testing.T) {
	earlier := func() []byte { return []byte("\r\n") }
	for want, got := range map[string][]byte{
		"HTTP/1.1 200 OK\r\n": AppendStatusLine(earlier(), 200),
		"HTTP/1.1 299 \r\n":   AppendStatusLine(earlier(), 299),
		"HTTP/1.1 999 \r\n":   AppendStatusLine(earlier(), 999),
		"1a\r\n":              AppendChunkSize(earlier(), 26),
		"0\r\n":               AppendChunkSize(earlier(), 0),
		"A: \r\n":             AppendField(earlier(), "A", ""),
		"A: b\tcafé\r\n":      AppendField(earlier(), "A", "b\tcafé"),

		"A: b  Set-Cookie: c   \r\n": AppendField(earlier(), "A", "b\r\nSet-Cookie: c\x00\x7f\n"),
	} {
		if string(got) != "\r\n"+want {
			t.Errorf("got %q, want %q after the earlier line", got, want)
		}
	}
}
