package doctor

import (
	"strings"
	"testing"

	"github.com/rota/rota/internal/metrics"
)

// The functions given to these two set the counts after n steps.

func publishes(name string, after func(n int64) metrics.Topics) behaviour {
	return func(s *service) { s.process().Topics = map[string]metrics.Topics{name: after(int64(s.step))} }
}

func multiplexes(after func(n int64) metrics.HTTP2) behaviour {
	return func(s *service) { s.worker().HTTP2 = after(int64(s.step)) }
}

func drops(reason string, each int64) behaviour {
	return func(s *service) {
		n := int64(s.step)
		s.process().UDP = map[string]metrics.UDP{":53": {Received: 1000 * n, Sent: 1000 * n, Dropped: reasons{reason: each * n}}}
	}
}

func TestTopicFaults(t *testing.T) {
	expect(t, nil,
		when("clients that resume too late", publishes("chat", func(n int64) metrics.Topics {
			return metrics.Topics{Subscriptions: 7, Published: 10 * n, Gaps: n}
		})).saying(`Topics "chat": 7 subscriptions, and 160 messages published. Subscribers met 16 gaps.`),
		when("an outage before the watch", publishes("chat", func(int64) metrics.Topics { return metrics.Topics{BrokerFailures: 9, Lost: 3} })),
	)
	expect(t, []Fault{brokerDown}, when("an outage", publishes("chat\x1b[2J", func(n int64) metrics.Topics {
		return metrics.Topics{BrokerFailures: 2 * n, Lost: min(n, 3), Refused: reasons{"broker_down": n}}
	})).saying(`"chat\x1b[2J"`, "Refused: 16 broker_down. 3 messages may have been lost. 32 calls of the broker failed.", "BrokerTimeout"))
	expect(t, []Fault{topicBacklog}, when("a full queue", publishes("chat", func(n int64) metrics.Topics {
		return metrics.Topics{Refused: reasons{"queue_full": n}}
	})).saying("16 queue_full", "MaxQueued"))
	expect(t, []Fault{slowSubscribers},
		when("aborted", publishes("chat", func(n int64) metrics.Topics { return metrics.Topics{Aborted: reasons{"slow": n}} })).saying("16 slow", "MaxCatchUp"),
		when("skipped", publishes("chat", func(n int64) metrics.Topics { return metrics.Topics{Skipped: n} })).saying("left out 16 messages"),
	)
}

func TestRateThatFallsBack(t *testing.T) {
	expect(t, []Fault{rateFallback}, when("Redis is down", func(s *service) {
		s.process().Rates = map[string]metrics.Rate{"api": {Limit: 100, Allowed: 10 * int64(s.step), Fallbacks: 5 * int64(s.step)}}
	}).saying("80 of 160 calls were allowed without Redis", "RateTimeout"))
}

func TestDroppedDatagrams(t *testing.T) {
	expect(t, nil, when("next to none", drops("kernel", 1)).saying("It received 16000 datagrams", "Dropped: 16 kernel."))
	expect(t, []Fault{droppedDatagrams},
		when("by the kernel", drops("kernel", 50)).saying(":53 dropped 800 datagrams", "ReadBuffer"),
		when("for a reason of a later release", drops("gravity", 50)).saying("800 gravity"),
	)
}

func TestHTTP2Faults(t *testing.T) {
	expect(t, nil, when("clients that cancel or are broken", multiplexes(func(n int64) metrics.HTTP2 {
		return metrics.HTTP2{Open: 2, Streams: 100 * n, Resets: reasons{"client": 10 * n}, GoAways: reasons{"protocol": n}}
	})).saying("1600 streams", "160 client", "16 protocol"))
	expect(t, []Fault{refusedStreams}, when("too many at once", multiplexes(func(n int64) metrics.HTTP2 {
		return metrics.HTTP2{Streams: 100 * n, Resets: reasons{"refused": 10 * n}}
	})).saying("10% of HTTP/2 streams", "MaxStreams"))
	expect(t, []Fault{http2Abuse}, when("rapid resets", multiplexes(func(n int64) metrics.HTTP2 {
		return metrics.HTTP2{Connections: n, GoAways: reasons{"reset_flood": n}}
	})).saying("closed 16 HTTP/2 connections", "MaxResets"))
}

func TestMoves(t *testing.T) {
	reload := during(3, 3, func(s *service) { s.Moves = metrics.Moves{Moved: 90, Closed: 10} })
	expect(t, nil, when("a reload", reload).saying("90 moved and 10 closed"))
	expect(t, []Fault{failedMoves}, when("a Restore that fails", reload, func(s *service) {
		s.Totals = &metrics.Totals{FailedMoves: 4 + s.Moves.Closed}
	}).saying("10 connections could not move", "Restore"))
}

func TestIOUringIsANote(t *testing.T) {
	ring := func(state metrics.IOUring) behaviour { return func(s *service) { s.worker().IOUring = &state } }
	expect(t, nil,
		when("in use", ring(metrics.IOUring{InUse: true})).saying("io_uring is in use."),
		when("refused", ring(metrics.IOUring{Reason: "not permitted"})).saying("not in use on 1 of 1 loop: not permitted."),
	)
}

func TestAnOlderReleaseGetsNoNoteOfWhatItDoesNotMeasure(t *testing.T) {
	text := diagnose(watchOf(lightLoad)).String()
	for _, word := range []string{"io_uring", "HTTP/2", "Topics", "UDP", "moved"} {
		if strings.Contains(text, word) {
			t.Errorf("%s is in:\n%s", word, text)
		}
	}
}
