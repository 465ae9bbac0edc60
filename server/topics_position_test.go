package server

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestPositionInJSONIsTheTextThatResumeTakes(t *testing.T) {
	for _, p := range []Position{{}, {Epoch: 1<<64 - 1, Number: 12}} {
		text, err := json.Marshal(p)
		if want := `"` + p.String() + `"`; err != nil || string(text) != want {
			t.Errorf("got %s and %v, want %s", text, err, want)
		}
		again := Position{Epoch: 7}
		if err := json.Unmarshal(text, &again); err != nil || again != p {
			t.Errorf("%s became %v, with %v", text, again, err)
		}
	}
	for _, text := range []string{"", FromOldest, "0-1", "e7-", "e7--1"} {
		p := Position{Epoch: 7}
		if err := p.UnmarshalText([]byte(text)); err == nil || p != (Position{Epoch: 7}) {
			t.Errorf("%q became %v, with %v", text, p, err)
		}
	}
}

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
