package reactor_test

import (
	"strings"
	"testing"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/reactor"
)

func wantMention(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q does not mention %q", err, word)
		}
	}
}

func TestEverySenselessSettingIsNamedAtOnce(t *testing.T) {
	_, err := reactor.New(reactor.Config{
		MaxPosted: -1, WriteTimeout: -1, LingerTimeout: -1, DialTimeout: -1,
		Watermarks: backpressure.Watermarks{High: 1, Low: 2},
	})
	wantMention(t, err, "MaxPosted", "WriteTimeout", "LingerTimeout", "DialTimeout", "Watermarks.Low")
}

func TestUnknownDriverIsNamedWithTheChoices(t *testing.T) {
	_, err := reactor.New(reactor.Config{Driver: "steam"})
	wantMention(t, err, `"steam"`, "portable")
}

func TestDriverIsOptionalAndInAnyLetterCase(t *testing.T) {
	for _, name := range []reactor.Driver{"", " PortAble "} {
		loop, err := reactor.New(reactor.Config{Driver: name})
		if err == nil {
			err = loop.Run(t.Context())
		}
		if err != nil {
			t.Errorf("%q: %v", name, err)
		}
	}
}
