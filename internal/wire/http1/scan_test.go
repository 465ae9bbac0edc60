package http1

import (
	"strings"
	"testing"
)

// Every pair of neighbours is tried because a carry between lanes is how
// word-at-a-time code goes wrong.
func TestWordScansAgreeWithTheirByteLoops(t *testing.T) {
	for name, skip := range map[string]func([]byte, int) int{"skipText": skipText, "skipTarget": skipTarget} {
		for pair := range 1 << 16 {
			for at := range 7 {
				b := []byte("aaaaaaaa")
				b[at], b[at+1] = byte(pair>>8), byte(pair)
				want := at + skip(b[at:at+2], 0)
				if want == at+2 {
					want = len(b)
				}
				if got := skip(b, 0); got != want {
					t.Fatalf("%s(%q) = %d, want %d", name, b, got, want)
				}
			}
		}
	}
}

func TestEqualFoldFoldsOnlyASCIILetters(t *testing.T) {
	for pair := range 1 << 16 {
		a, b := []byte{byte(pair >> 8)}, string([]byte{byte(pair)})
		want := string(a) == b || a[0] < 0x80 && strings.EqualFold(string(a), b)
		if EqualFold(a, b) != want {
			t.Fatalf("EqualFold(%q, %q) = %v", a, b, !want)
		}
	}
	if EqualFold([]byte("a"), "ab") {
		t.Error("a prefix counts as equal")
	}
}

func TestValidName(t *testing.T) {
	for name, want := range map[string]bool{"X-a_1~": true, "": false, "a b": false, "a:": false, "a\r\n": false, "é": false} {
		if ValidName(name) != want {
			t.Errorf("ValidName(%q) = %v", name, !want)
		}
	}
}
