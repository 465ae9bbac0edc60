package http1

import "testing"

// Whole lines take the shortcuts and trickled ones cannot, so this compares the two.
func TestShortcutsAgreeWithTheGeneralParserOnEveryByte(t *testing.T) {
	for _, plain := range []string{
		"GET /a/longer/path HTTP/1.1\r\nHost: h\r\nA-Longer-Name: a longer value\r\n\r\n",
		"PUT / HTTP/1.1\r\nA: b\r\nHost: h\r\n\r\n",
	} {
		for at := range len(plain) {
			input := []byte(plain)
			for c := range 256 {
				input[at] = byte(c)
				parseBothWays(t, string(input), roomy)
			}
		}
	}
}
