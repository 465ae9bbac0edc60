package epoll

import (
	"testing"
	"time"
)

// spinTime runs requests from the sources in turn, and returns the time spent spinning for each request, and the share that a spin found.
// One comes every gap, but if sharesCore is set, not while the loop spins.
func spinTime(sources []source, gap time.Duration, sharesCore bool) (each time.Duration, found float64) {
	const requests = 100_000
	var s spinner
	var now, spun time.Duration
	clock := func() time.Duration { return now }
	for i := range requests {
		due := now + gap
		poll := func() bool {
			now, spun = now+time.Microsecond, spun+time.Microsecond
			return now >= due && !sharesCore
		}
		if s.spin(poll, clock) {
			found++
		}
		now = max(now, due)
		s.note(sources[i%len(sources)], clock)
	}
	return spun / requests, found / requests
}

func TestLoopSpinsOnlyForOneClientsRequestsThatComeCloseTogether(t *testing.T) {
	one, two := []source{new(stream)}, []source{new(stream), new(stream)}
	if _, found := spinTime(one, 20*time.Microsecond, false); found < 0.99 {
		t.Errorf("a spin found %.3f of the requests that came back to back", found)
	}
	for _, test := range []struct {
		name       string
		sources    []source
		gap, most  time.Duration
		sharesCore bool
	}{
		{name: "10,000 requests a second", sources: one, gap: 100 * time.Microsecond},
		{name: "two clients", sources: two, gap: 20 * time.Microsecond},
		{name: "a client just too slow for a spin", sources: one, gap: 50 * time.Microsecond, most: 50 * time.Nanosecond},
		{name: "a client on the same core", sources: one, gap: 20 * time.Microsecond, sharesCore: true, most: 50 * time.Nanosecond},
	} {
		if each, _ := spinTime(test.sources, test.gap, test.sharesCore); each > test.most {
			t.Errorf("%s: the loop spins for %v a request, want at most %v", test.name, each, test.most)
		}
	}
}
