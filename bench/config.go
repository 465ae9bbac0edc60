package bench

import (
	"crypto/tls"
	"net/http"
	"time"
)

// Config describes a run. Only URL, or Targets, is needed: a zero field takes its default.
type Config struct {
	// URL is the target. Its scheme is http (the default), https, ws or wss, or tcp, tls or udp for
	// an echo server. "8080" and ":8080/path" mean localhost. A user and password become basic
	// authentication. The host is looked up once, and every connection goes to the address that answered.
	URL string
	// Method is for HTTP, in any letter case. The default is GET, or POST if there is a Body.
	Method string
	// Header is sent with each HTTP request or WebSocket upgrade. A Host field replaces the URL's.
	Header http.Header
	// Body is the body of each HTTP request, or the message to be echoed, which is 64 bytes by default.
	// Over UDP it can have 65,507 bytes, of which a number replaces the last 8. A shorter one grows to 8.
	Body []byte
	// Targets takes the place of URL and Method for several HTTP requests, which are sent in turn and
	// reported apart in [Result.Targets]. They share the connections, so they must have one scheme, host
	// and port. There can be up to 1,000.
	Targets []Target
	// TLS is for https, wss and tls. The default verifies the server with the system's roots.
	TLS *tls.Config
	// HTTP2 speaks HTTP/2 and nothing else: by ALPN for https, and with prior knowledge for http.
	HTTP2 bool

	// Connections is how many are open at once, or how many sockets UDP has. The default is 50.
	Connections int
	// Loops is how many event loops share them, each of which can use one core.
	// The default is half of the cores, which leaves the rest to a server on the same machine.
	Loops int
	// Pipeline is how many requests may await their replies on one connection. The default is 1,
	// or 4,096 for UDP at a fixed rate, so that lost datagrams do not hold back the rest.
	Pipeline int
	// Streams takes the place of Pipeline in HTTP/2, and implies HTTP2. A server's lower limit is kept to. The default is 1.
	Streams int
	// NewConnections opens a connection for each request. Latency then includes connecting.
	NewConnections bool

	// Rate is the requests to send in a second, over all connections, with latency counted from when
	// each was due. The default is a closed loop, in which each reply sets off the next request.
	Rate float64
	// Duration is how long to measure. The default is 10 s, or no limit if Requests is set.
	Duration time.Duration
	// Requests ends the run when so many have had an outcome, unless Duration ends it first.
	Requests int64
	// Warmup is how long the same load runs, uncounted, before the measurement.
	Warmup time.Duration
	// Timeout bounds the time from sending a request to the end of its reply, and each
	// step of connecting. The default is 10 s, or 1 s for UDP, where a datagram then counts as lost.
	Timeout time.Duration

	// Interval is the step of the timeline, and how often OnProgress is called.
	// The default is 250 ms, or 1 s unless Duration is a minute or less.
	Interval time.Duration
	// OnProgress, if set, is called on the goroutine that called [Run] or [Sweep], and should return quickly.
	OnProgress func(Progress)
}

// Target is one of the requests in [Config.Targets].
type Target struct {
	// Method and URL are as in [Config].
	Method, URL string
	// Header joins [Config.Header], and replaces its fields of the same names.
	Header http.Header
	// Body replaces [Config.Body], unless it is nil.
	Body []byte
}

// Progress is the state of a run that is under way.
type Progress struct {
	// WarmingUp is true during the warm-up. Elapsed and Counts start again from zero after it.
	WarmingUp bool
	Elapsed   time.Duration
	// Done is how much of the warm-up or the measurement is over, from 0 to 1.
	Done float64
	// Rate is the fixed rate of this run or step of a sweep, or 0 in a closed loop.
	Rate float64
	// Counts is the outcomes so far.
	Counts Counts
	// Last is the newest interval of the timeline. It ended at Elapsed, up to half a step ago.
	Last Interval
}

// SweepConfig describes a search for the highest rate that a server holds. Only P99 is needed.
type SweepConfig struct {
	// P99 is the time within which 99% of requests must succeed.
	P99 time.Duration
	// MaxRate is the highest rate to try. By default there is no limit.
	MaxRate float64
	// MaxSteps bounds the rates that are tried. The default is 12. The search
	// ends sooner once a rate that held is within 5% of one that did not.
	MaxSteps int
	// OnStep, if set, is called after each step, on the goroutine that called [Sweep].
	OnStep func(Step)
}
