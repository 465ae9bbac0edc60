package bench

import "time"

// FormatVersion is the version of a [Result]'s JSON. Fields may be added within a version.
const FormatVersion = 1

// Result is what a run measured. Save it with package encoding/json, and load it with [ReadResult].
// It holds no header value, body, user or password, nor a query's value whose name suggests a secret.
type Result struct {
	FormatVersion int       `json:"format_version"`
	Started       time.Time `json:"started"`
	Settings      Settings  `json:"settings"`
	// Interrupted is true if the context ended the run early.
	Interrupted bool `json:"interrupted"`
	// DurationSeconds is the time measured, without connecting and the warm-up.
	// At a fixed rate, a count of requests takes at least that count divided by the rate.
	DurationSeconds float64 `json:"duration_seconds"`
	// RequestsPerSecond counts successes only.
	RequestsPerSecond float64 `json:"requests_per_second"`
	Counts            Counts  `json:"counts"`
	// Unfinished is the requests that had no outcome when the run ended: those in flight, and
	// at a fixed rate those that were due. It is not part of Counts.
	Unfinished int64 `json:"unfinished"`
	// Unsent is the part of Unfinished that was still waiting for a connection.
	Unsent int64 `json:"unsent"`
	// Statuses counts every HTTP reply by its code, successes and refusals included.
	Statuses map[int]int64 `json:"statuses,omitempty"`
	// Errors counts the connection errors by their cause.
	Errors map[Cause]int64 `json:"errors,omitempty"`
	// Latency is that of the successes. At a fixed rate it also has the unfinished requests that had
	// already waited longer than the median, so that a stall at the end of the run is not lost.
	Latency Latency `json:"latency"`
	// Curve is Latency from percentile 0 to 100, in steps that narrow toward the tail.
	Curve    []Percentile `json:"curve,omitempty"`
	Timeline []Interval   `json:"timeline,omitempty"`
	// Targets has the share of each of [Config.Targets], in their order.
	Targets []TargetResult `json:"targets,omitempty"`
	// Datagrams is nil unless the run was over UDP.
	Datagrams *Datagrams `json:"datagrams,omitempty"`
	// BytesSent and BytesReceived include heads and frames, but not the overhead of TLS. They are
	// what moved during the measurement, so replies to the warm-up's last requests are among them.
	BytesSent     int64 `json:"bytes_sent"`
	BytesReceived int64 `json:"bytes_received"`
	// Reconnects is the connections opened during the measurement.
	Reconnects int64     `json:"reconnects"`
	Generator  Generator `json:"generator"`
	Warnings   []Warning `json:"warnings,omitempty"`
	// Sweep is set by [Sweep]. The other fields are then those of the highest
	// step that held, or of the lowest step if none did. Each step has warnings of its own.
	Sweep *SweepResult `json:"sweep,omitempty"`
}

// Datagrams is what became of the datagrams of a run over UDP, and of their echoes.
type Datagrams struct {
	// Lost is the requests with no echo within the timeout. It equals [Counts.Timeouts].
	Lost int64 `json:"lost"`
	// LateOrRepeated is the echoes of requests that already had an outcome. They change none.
	LateOrRepeated int64 `json:"late_or_repeated"`
	// Reordered is the successes whose echo came after that of a later request from the same socket.
	Reordered int64 `json:"reordered"`
	// Unrecognized is the replies that did not end with the number of any request.
	Unrecognized int64 `json:"unrecognized"`
}

// TargetResult is what a run measured for one [Target]. Its fields mean what those of [Result] and [Settings] do.
type TargetResult struct {
	Method            string          `json:"method"`
	URL               string          `json:"url"`
	HeaderNames       []string        `json:"header_names,omitempty"`
	BodyBytes         int             `json:"body_bytes"`
	RequestsPerSecond float64         `json:"requests_per_second"`
	Counts            Counts          `json:"counts"`
	Unfinished        int64           `json:"unfinished"`
	Statuses          map[int]int64   `json:"statuses,omitempty"`
	Errors            map[Cause]int64 `json:"errors,omitempty"`
	Latency           Latency         `json:"latency"`
}

// Settings is the [Config] of a run, with its defaults filled in and its secrets left out.
type Settings struct {
	// URL is only the scheme and the host if the run had Targets. Their methods, headers and bodies are in [Result.Targets].
	URL string `json:"url"`
	// Method is empty unless the run had one URL, and that is http or https.
	Method          string   `json:"method,omitempty"`
	HeaderNames     []string `json:"header_names,omitempty"`
	BodyBytes       int      `json:"body_bytes"`
	Connections     int      `json:"connections"`
	Loops           int      `json:"loops"`
	Pipeline        int      `json:"pipeline"`
	HTTP2           bool     `json:"http2,omitempty"`
	Streams         int      `json:"streams,omitempty"` // 0 unless HTTP2 is set
	NewConnections  bool     `json:"new_connections"`
	Rate            float64  `json:"rate_per_second"`
	DurationSeconds float64  `json:"duration_seconds"`
	Requests        int64    `json:"requests"`
	WarmupSeconds   float64  `json:"warmup_seconds"`
	TimeoutSeconds  float64  `json:"timeout_seconds"`
}

// Counts is requests by their outcome. Each is in one field only.
type Counts struct {
	// Successes is the replies with a 2xx status, or the correct echoes.
	Successes int64 `json:"successes"`
	// Refusals is the replies with status 429 or 503, and the requests whose HTTP/2 streams were refused three times.
	Refusals int64 `json:"refusals"`
	// OtherStatuses is all other replies, redirects included.
	OtherStatuses int64 `json:"other_statuses"`
	// Timeouts includes the requests that were pipelined behind one that timed out, and lost datagrams.
	Timeouts int64 `json:"timeouts"`
	// ConnectionErrors is the requests whose connection could not be made, broke, or gave a bad reply,
	// and those whose HTTP/2 stream the server reset.
	ConnectionErrors int64 `json:"connection_errors"`
}

// Failures returns the requests with any outcome but success.
func (c Counts) Failures() int64 {
	return c.Refusals + c.OtherStatuses + c.Timeouts + c.ConnectionErrors
}

// Total returns the requests with any outcome.
func (c Counts) Total() int64 { return c.Successes + c.Failures() }

// Cause is the kind of a connection error.
type Cause string

// The causes.
const (
	CauseRefused        Cause = "refused"
	CauseUnreachable    Cause = "unreachable"
	CauseConnectTimeout Cause = "connect_timeout"
	CauseTLS            Cause = "tls"
	CauseUpgrade        Cause = "upgrade"  // to WebSocket
	CauseNoHTTP2        Cause = "no_http2" // the server does not speak it
	CauseGoAway         Cause = "goaway"   // with an error code
	CauseStreamReset    Cause = "stream_reset"
	CauseReset          Cause = "reset"
	CauseClosed         Cause = "closed"    // by the server, before its reply was whole
	CauseBadReply       Cause = "bad_reply" // malformed, or not the echo of what was sent
	CauseNoDescriptors  Cause = "no_descriptors"
	CauseNoPorts        Cause = "no_ports"
	CauseOther          Cause = "other"
)

// Milliseconds is a length of time as a result states it.
type Milliseconds float64

// Duration converts m.
func (m Milliseconds) Duration() time.Duration { return time.Duration(m*1e6 + 0.5) }

// Latency sums up an HdrHistogram that is exact to a microsecond or three digits. It is all zero without samples.
type Latency struct {
	Samples int64        `json:"samples"`
	Min     Milliseconds `json:"min_ms"`
	Mean    Milliseconds `json:"mean_ms"`
	StdDev  Milliseconds `json:"stddev_ms"`
	P50     Milliseconds `json:"p50_ms"`
	P75     Milliseconds `json:"p75_ms"`
	P90     Milliseconds `json:"p90_ms"`
	P99     Milliseconds `json:"p99_ms"`
	P999    Milliseconds `json:"p99_9_ms"`
	P9999   Milliseconds `json:"p99_99_ms"`
	Max     Milliseconds `json:"max_ms"`
}

// Percentile is a point of the latency curve.
type Percentile struct {
	Percent float64      `json:"percent"`
	Latency Milliseconds `json:"latency_ms"`
}

// Interval is the outcomes that came in one step of the timeline. Its latencies are zero without a success.
// If less than half a step is left at the end of a run, it is part of the last interval.
type Interval struct {
	// EndSeconds counts from the start of the measurement. An interval begins where the one before it ended.
	EndSeconds        float64      `json:"end_seconds"`
	RequestsPerSecond float64      `json:"requests_per_second"`
	Counts            Counts       `json:"counts"`
	P50               Milliseconds `json:"p50_ms"`
	P99               Milliseconds `json:"p99_ms"`
	Max               Milliseconds `json:"max_ms"`
}

// Generator is how the load generator itself fared.
type Generator struct {
	// Utilization is the part of the time, from 0 to 1, in which its busiest loop was not
	// asleep, or the part of its cores that the whole process used, if that is more.
	Utilization float64 `json:"utilization"`
	// CPUSeconds is what the whole process used during the measurement.
	CPUSeconds float64 `json:"cpu_seconds"`
	// Lag is how long after its time the generator turned to each request of a fixed rate. Latency includes it.
	Lag Latency `json:"lag,omitzero"`
	// Queued is the requests of a fixed rate that found no connection free. Latency includes their wait.
	Queued int64 `json:"queued"`
}

// Warning is a reason to doubt a result.
type Warning struct {
	Kind WarningKind `json:"kind"`
	// Message says what happened and what to do. It holds no text from the server.
	Message string `json:"message"`
}

// WarningKind tells warnings apart, for programs.
type WarningKind string

// The kinds of warning. With the first five, the generator may have been the limit.
const (
	WarnSaturated      WarningKind = "generator_saturated"
	WarnBehindSchedule WarningKind = "behind_schedule"
	WarnFewConnections WarningKind = "too_few_connections"
	WarnNoDescriptors  WarningKind = "no_descriptors"
	WarnNoPorts        WarningKind = "no_ports"
	WarnNoSuccesses    WarningKind = "no_successes"
	WarnUnanswered     WarningKind = "unanswered"
	WarnUnsolicited    WarningKind = "unsolicited_data"
	WarnStreamLimit    WarningKind = "stream_limit"
)

// SweepResult is the course of a sweep.
type SweepResult struct {
	// P99 is the limit that steps were held to.
	P99 Milliseconds `json:"p99_limit_ms"`
	// HighestRate is the highest that held, or 0 if none did.
	HighestRate float64 `json:"highest_rate_per_second"`
	// Steps is in the order they ran. A step that was interrupted is left out.
	Steps []Step `json:"steps"`
}

// Step is a sweep's run at one rate.
type Step struct {
	Rate float64 `json:"rate_per_second"`
	Held bool    `json:"held"`
	// Reason says why the rate did not hold.
	Reason string `json:"reason,omitempty"`
	Result Result `json:"result"`
}
