package websocket

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

const (
	bareOffer = "permessage-deflate"
	agreement = bareOffer + "; server_no_context_takeover; client_no_context_takeover"
)

func TestOffers(t *testing.T) {
	// 0 declines, and 16 accepts with no word about the window.
	for offers, bits := range map[string]int{
		"@":                         16, // Firefox, Safari, coder/websocket with context takeover
		"@; client_max_window_bits": 16, // Chromium, Node's ws
		"@; server_no_context_takeover; client_no_context_takeover": 16, // gorilla/websocket
		"@;client_max_window_bits=8":                                16,
		"x-webkit-deflate-frame, PerMessage-Deflate":                16,
		",\t@ ,":                                                    16,
		"@; server_max_window_bits=8":                               8,
		"@ ; server_max_window_bits = 15":                           15,
		`@; server_max_window_bits="10"`:                            10,
		`@; server_max_window_bits="1\1"`:                           11,
		"@; server_max_window_bits=9, @":                            9,
		"@; server_max_window_bits=7, @; new, @":                    16,
		`other; note="a, @, \", @, ", @; server_max_window_bits=12`: 12,

		"": 0, "x-webkit-deflate-frame": 0, "@x": 0, "@;": 0, "@; ; client_max_window_bits": 0, "@; new": 0, `other; note="a, @`: 0,
		"@; server_max_window_bits": 0, "@; server_max_window_bits=16": 0, "@; server_max_window_bits=08": 0,
		"@; server_max_window_bits=+9": 0, "@; server_max_window_bits=265": 0, `@; server_max_window_bits="9`: 0,
		`@; server_max_window_bits="9\"`: 0, `@; server_max_window_bits=""`: 0, "@; client_max_window_bits=": 0,
		"@; client_max_window_bits=7": 0, "@; server_no_context_takeover=1": 0, "@; client_no_context_takeover=": 0,
		"@; client_max_window_bits; client_max_window_bits=9": 0,
	} {
		want := fmt.Sprint(agreement, "; server_max_window_bits=", bits)
		switch bits {
		case 0:
			want = ""
		case 16:
			want, bits = agreement, 15
		}
		if got, gotBits := negotiate(strings.ReplaceAll(offers, "@", bareOffer), ""); got != want || int(gotBits) != bits {
			t.Errorf("%s: got %q and %d, want %q and %d", offers, got, gotBits, want, bits)
		}
	}
}

func TestAppleClientsThatNeedTheirContextGetNoCompression(t *testing.T) {
	const mac, webKit = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) ", "AppleWebKit/605.1.15 (KHTML, like Gecko) "
	for agent, want := range map[string]bool{
		mac + webKit + "Version/15.3 Safari/605.1.15": false,
		mac + webKit + "Version/15.4 Safari/605.1.15": true,
		mac + webKit + "Version/26.0 Safari/605.1.15": true,
		mac + webKit: false, // a web view of any age
		"Mozilla/5.0 (iPhone; CPU iPhone OS 15_1 like Mac OS X) " + webKit + "CriOS/96.0 Mobile/15E148": false,
		"Mozilla/5.0 (iPad; CPU OS 17_0_1 like Mac OS X) " + webKit + "Mobile/15E148":                   true,
		"App/1 CFNetwork/1325.0.1 Darwin/21.1.0":                                                        false,
		"App/1 CFNetwork/1474 Darwin/23.0.0":                                                            true,
		"Mozilla/5.0 (Macintosh; Intel Mac OS X 10.15; rv:128.0) Gecko/20100101 Firefox/128.0":          true,
	} {
		if answer, _ := negotiate(bareOffer, agent); (answer != "") != want {
			t.Errorf("%s: got %q", agent, answer)
		}
		if answer, _ := negotiate(bareOffer+"; client_max_window_bits", agent); answer != agreement {
			t.Errorf("%s, with Chromium's offer: got %q", agent, answer)
		}
	}
}

// FuzzOffers checks that an answer is one of the few that there are, and that it is to something that was offered.
func FuzzOffers(f *testing.F) {
	f.Add(`a; b="c,\"", permessage-deflate; server_max_window_bits="9"; client_max_window_bits`, "")
	f.Add(bareOffer, "AppleWebKit/ Version/15.4 OS 1_")
	allowed := regexp.MustCompile("^" + agreement + "(; server_max_window_bits=([89]|1[0-5]))?$")
	f.Fuzz(func(t *testing.T, offers, agent string) {
		answer, bits := negotiate(offers, agent)
		if answer == "" && bits == 0 {
			return
		}
		again, sameBits := negotiate(answer, agent)
		if !allowed.MatchString(answer) || again != answer || sameBits != bits || !strings.Contains(strings.ToLower(offers), bareOffer) {
			t.Fatalf("got %q and %d", answer, bits)
		}
	})
}
