package server

import (
	"slices"
	"strings"
	"testing"
)

func FuzzStreamID(f *testing.F) {
	f.Add("k1.e7-12_k2.0-0_\n.x_" + strings.Repeat("0", 99) + ".1-1")
	f.Fuzz(func(t *testing.T, id string) {
		if p := parsePosition(id); parsePosition(p.String()) != p {
			t.Errorf("%v does not survive as text", p)
		}
		parts := parseStreamID(id, 8)
		if len(parts) == 0 {
			return
		}
		line := string((&EventStream{unclaimed: parts}).appendID(nil))
		again := strings.TrimSuffix(strings.TrimPrefix(line, "id: "), "\n")
		if strings.Trim(again, "0123456789abcdefghijklmnopqrstuvwxyz._-") != "" || len(again) > 8*50 || !slices.Equal(parseStreamID(again, 8), parts) {
			t.Errorf("%v became %q", parts, line)
		}
	})
}
