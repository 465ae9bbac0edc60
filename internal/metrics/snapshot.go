package metrics

import "time"

// Version is that of [Snapshot] as JSON, which passes between processes of different releases, and to
// "rota doctor". Readers ignore what they do not know, so a release may add fields without a new version.
const Version = 1

// Snapshot is the state of a whole service. A time.Duration is in nanoseconds. Whatever is
// not called a gauge has grown since its process began, so two snapshots give a rate.
type Snapshot struct {
	Version int    `json:"version"`
	Mode    string `json:"mode"`
	// Bounds are the upper ends of every histogram's buckets but the last, which has none.
	Bounds []time.Duration `json:"bounds"`
	// Processes has the primary first, if there is one, with no workers.
	Processes []Process `json:"processes"`
	// Slots has one entry for each worker ID.
	Slots []Slot `json:"slots"`
	// While the service is starting or stopping, a slot that is not up is no fault.
	Starting bool `json:"starting,omitempty"`
	Stopping bool `json:"stopping,omitempty"`
	// Totals outlast the workers. An older release sends none, nor any [Distribution].
	Totals *Totals `json:"totals,omitempty"`
	// Moves is zero except in process mode.
	Moves Moves `json:"moves,omitzero"`
}

// Moves counts what became of the connections of workers that were replaced or scaled away.
// One that its new worker could not restore is taken from Moved, and added to Closed.
type Moves struct {
	Moved  int64 `json:"moved"`
	Closed int64 `json:"closed"`
}

// Slot is a worker ID, which one process after another may serve.
type Slot struct {
	// Up says that a worker with this ID serves and has answered.
	Up       bool `json:"up"`
	Restarts int  `json:"restarts"`
}

// Process is the state of one process.
type Process struct {
	// Name is "main" or, for a worker process, as "worker-0". One that drains may share it with its successor.
	Name     string `json:"name"`
	PID      int    `json:"pid"`
	Draining bool   `json:"draining,omitempty"`
	// Silent says that it did not answer in time, so that the rest is what it said before.
	Silent bool `json:"silent,omitempty"`
	// Uptime is when this was read.
	Uptime  time.Duration `json:"uptime"`
	Runtime Runtime       `json:"runtime"`
	// Buffered and Budget are gauges of the memory budget, in bytes.
	Buffered   int64                `json:"buffered"`
	Budget     int64                `json:"budget"`
	Evictions  int64                `json:"evictions"`
	Semaphores map[string]Semaphore `json:"semaphores"`
	Rates      map[string]Rate      `json:"rates,omitempty"`
	Pools      map[string]Pool      `json:"pools"`
	Upstreams  map[string]Upstream  `json:"upstreams,omitempty"`
	UDP        map[string]UDP       `json:"udp,omitempty"`
	Topics     map[string]Topics    `json:"topics,omitempty"`
	Workers    []Worker             `json:"workers"`
}

// Runtime is what Go and the kernel say of a process. What only Linux tells is 0 elsewhere.
type Runtime struct {
	// Cores is GOMAXPROCS before any CPU pool raised it.
	Cores int           `json:"cores"`
	CPU   time.Duration `json:"cpu"`
	// RunDelay is how long its threads, together, were ready to run while the kernel ran others or throttled them.
	RunDelay time.Duration `json:"run_delay"`
	// GCCPU is Go's estimate of the processor time for collecting, without what was idle anyway.
	GCCPU     time.Duration `json:"gc_cpu"`
	GCCycles  int64         `json:"gc_cycles"`
	Allocated int64         `json:"allocated"`

	// The rest are gauges. Runnable counts the goroutines that wait for a processor.
	Goroutines int64 `json:"goroutines"`
	Runnable   int64 `json:"runnable"`
	Resident   int64 `json:"resident"`
	LiveHeap   int64 `json:"live_heap"`
	// GoMemory is what counts against MemoryLimit, which is GOMEMLIMIT or else 0.
	GoMemory    int64 `json:"go_memory"`
	MemoryLimit int64 `json:"memory_limit"`
	// CgroupLimit bounds all of the service's processes together, or is 0.
	CgroupLimit int64 `json:"cgroup_limit"`
}

// Semaphore is the state of all the semaphores that have one name.
type Semaphore struct {
	// Limit and InUse are gauges of weight. For a keyed semaphore, Limit is that of each key.
	Limit   int64     `json:"limit"`
	InUse   int64     `json:"in_use"`
	Granted int64     `json:"granted"`
	Waiting Occupancy `json:"waiting"`
	// Refused is by reason: "queue_full", "timeout", "overloaded", "abandoned" or "too_many_keys".
	Refused map[string]int64 `json:"refused"`
	// Shared says that Limit is for all processes together. The other figures are still this process's.
	Shared bool `json:"shared,omitempty"`
	// Adaptive says that it finds its own Limit.
	Adaptive bool `json:"adaptive,omitempty"`
}

// Rate is the state of all the rate limiters that have one name.
type Rate struct {
	// Limit is a gauge of the weight allowed each second. For a keyed limiter, it is that of each key.
	Limit float64 `json:"limit"`
	// Shared says that Limit is for all processes together. The counts are still this process's.
	Shared  bool  `json:"shared,omitempty"`
	Allowed int64 `json:"allowed"`
	Refused int64 `json:"refused"`
	// Evicted counts the keys whose use was forgotten early, to make room for others.
	Evicted int64 `json:"evicted"`
	// Fallbacks counts the calls that the instance allowed alone, because the rate's store gave no answer.
	Fallbacks int64 `json:"fallbacks,omitempty"`
}

// Upstream is the calls of the client and the proxy to one address.
type Upstream struct {
	// Waiting lasts until a reply that is read whole has ended, or a streamed one has begun.
	Waiting Occupancy `json:"waiting"`
	// Connecting is the part of that without a connection.
	Connecting Occupancy `json:"connecting"`
	Retries    int64     `json:"retries"`
	// Failures is by the name of each [Failure].
	Failures map[string]int64 `json:"failures"`
}

// UDP is the datagrams of one listener, by its address, or of all [LoopSockets].
type UDP struct {
	Received int64 `json:"received"`
	Sent     int64 `json:"sent"`
	// Failed counts the handlers that returned an error or panicked.
	Failed int64 `json:"failed"`
	// Pending is a gauge of the datagrams whose handler awaits, or that wait for one that does.
	Pending int64 `json:"pending"`
	// Dropped is by the name of each [Drop]. A primary, which holds the listeners' sockets, counts the kernel's.
	Dropped map[string]int64 `json:"dropped"`
}

// Topics is the state of all the server.Topics that have one Name. Single topics are not told apart, as clients may name them.
type Topics struct {
	// Subscriptions is a gauge.
	Subscriptions int64 `json:"subscriptions"`
	// Published counts the messages that were accepted, and Lost those of them that the broker or the primary did not confirm.
	Published int64 `json:"published"`
	Lost      int64 `json:"lost"`
	// Refused is by the name of each [PublishRefusal].
	Refused map[string]int64 `json:"refused"`
	// Gaps counts the times that a subscription reached messages that it will never get.
	Gaps int64 `json:"gaps"`
	// Skipped counts each message that a subscriber missed by SkipSlow.
	Skipped int64 `json:"skipped"`
	// Aborted is by the name of each [SubscriberAbort].
	Aborted map[string]int64 `json:"aborted"`
	// BrokerFailures counts the calls of the broker that failed or timed out.
	BrokerFailures int64 `json:"broker_failures"`
}

// Pool is the state of all the pools that have one name, such as "blocking" or "cpu".
type Pool struct {
	Size int  `json:"size"`
	CPU  bool `json:"cpu"`
	// Calls is by the name of the call.
	Calls map[string]Call `json:"calls"`
}

// Call is the state of the offloaded calls that have one name.
type Call struct {
	Queued  Occupancy `json:"queued"`
	Running Occupancy `json:"running"`
	// Resuming is from a call's return until its loop takes the result.
	Resuming Occupancy `json:"resuming"`
	Refused  int64     `json:"refused"`
}

// Worker is the state of one loop.
type Worker struct {
	ID   int  `json:"id"`
	Loop Loop `json:"loop"`
	// IOUring is nil in an older release.
	IOUring *IOUring `json:"io_uring,omitempty"`
	// These are gauges. A paused connection is not being read, and a backlogged one has output that its peer is not taking.
	Connections int64 `json:"connections"`
	Paused      int64 `json:"paused"`
	Backlogged  int64 `json:"backlogged"`
	// Moved counts the connections that left for a less busy worker, and Displaced the idle ones that made way for a new client.
	Moved     int64 `json:"moved,omitempty"`
	Displaced int64 `json:"displaced,omitempty"`
	// FailedMoves counts the connections that could not be saved here, or restored here.
	FailedMoves int64 `json:"failed_moves,omitempty"`
	HTTP2       HTTP2 `json:"http2,omitzero"`

	Stalls map[Cause]int64 `json:"stalls"`
	// RecentStalls has the last few, the oldest first.
	RecentStalls []Stall `json:"recent_stalls"`
	// Routes is by pattern, with [NoRoute] and [Other].
	Routes map[string]Route `json:"routes"`
}

// HTTP2 is the HTTP/2 connections of one loop.
type HTTP2 struct {
	// Open is a gauge of the connections.
	Open        int64 `json:"open"`
	Connections int64 `json:"connections"`
	// Streams counts all that clients began, with those that were refused.
	Streams int64 `json:"streams"`
	// Resets is by the name of each [Reset], and GoAways by that of each [GoAway].
	Resets  map[string]int64 `json:"resets"`
	GoAways map[string]int64 `json:"goaways"`
}

// IOUring says whether a loop batches its reads and writes through one.
type IOUring struct {
	InUse bool `json:"in_use"`
	// Reason says why not.
	Reason string `json:"reason,omitempty"`
}

// Loop is the health of a loop.
type Loop struct {
	// Busy is its time outside sleep, with the turn that is under way. Phases splits the turns that have ended.
	Busy   time.Duration            `json:"busy"`
	Phases map[string]time.Duration `json:"phases"`
	// Starved is time that it slept on for want of a processor.
	Starved time.Duration `json:"starved"`
	// Lag has, for about every millisecond, how long input that arrived then would have waited.
	Lag Histogram `json:"lag"`
	// Holds has the length of each time that it took no input: a turn, or a sleep beyond its end.
	Holds Distribution `json:"holds,omitzero"`

	// The rest are gauges. Held is how long input has been waiting by now. The two maxima
	// include it, and are those of the last second or two, and of the last minute.
	Held      time.Duration    `json:"held"`
	SecondMax time.Duration    `json:"second_max"`
	MinuteMax time.Duration    `json:"minute_max"`
	Queues    map[string]int64 `json:"queues"`
}

// Cause is why a loop stalled.
type Cause string

// The causes.
const (
	Computing Cause = "computing"
	Blocked   Cause = "blocked"
	Starved   Cause = "starved" // of a processor, so no callback is named
)

// Stall is one time that a loop did not turn.
type Stall struct {
	// Number counts a loop's stalls, from 1.
	Number   int64         `json:"number"`
	Began    time.Time     `json:"began"`
	Duration time.Duration `json:"duration"`
	Ongoing  bool          `json:"ongoing,omitempty"`
	Cause    Cause         `json:"cause"`
	// Route is empty outside a request. Callback and Stack are empty if no stack could be taken.
	Phase    string `json:"phase,omitempty"`
	Route    string `json:"route,omitempty"`
	Callback string `json:"callback,omitempty"`
	Stack    string `json:"stack,omitempty"`
}

// Route is the requests of one pattern on one worker.
type Route struct {
	// Latency is by status, with 0 for the statuses beyond the first few. It runs from the
	// poll that found a request until its handler returned.
	Latency map[int]Histogram `json:"latency"`
	// Distribution has the same requests, of all statuses together.
	Distribution Distribution `json:"distribution,omitzero"`
	// Spent splits the latencies' sum, in seconds, by the name of each [Activity].
	Spent map[string]float64 `json:"spent"`
	// Waiting is a gauge of the requests under way, by the same names. Until an
	// http.Handler returns, its request has the pattern that it was mounted on.
	Waiting map[string]Waiting `json:"waiting"`
	// Shed counts the requests that admission refused or cancelled, under the pattern of the listener's own Mux.
	Shed map[ShedReason]int64 `json:"shed,omitempty"`
}

// Waiting is the requests that await one kind of thing.
type Waiting struct {
	Count int64 `json:"count"`
	// Longest is the most that one of them has spent on that kind so far.
	Longest time.Duration `json:"longest"`
}
