package metrics

// Activity is what a request spends time on.
type Activity uint8

// The activities.
const (
	// Dependency is any wait that no other describes, before the response begins: for a
	// timer, a future, a blocking pool's call or an http.Handler's goroutine.
	Dependency Activity = iota
	// Queue is a wait for a permit or for a place in a pool.
	Queue
	// Client is a wait for the request's body, or for room to send.
	Client
	// Compute is sliced work with the waits between its slices, or a CPU pool's call.
	Compute
	// Stream is Dependency once the response has begun, or in a long poll. It is not slowness.
	Stream
	// Lag is a wait for the loop to get to the request.
	Lag
	// Running is the handler's own time on the loop.
	Running
	activities
)

func (a Activity) String() string {
	return [...]string{"dependency", "queue", "client", "compute", "stream", "lag", "running"}[a]
}

// The names that stand in for a label.
const (
	// NoRoute is for a request that matched no pattern, or was refused before it was routed.
	NoRoute = "none"
	// Other is for the names that came after the limit on their number.
	Other = "other"
)

// Phase is a part of a loop's turn.
type Phase uint8

// The phases. Prepare includes the idle watchers.
const (
	Timers Phase = iota
	Pending
	Prepare
	Poll
	Check
	Slices
	Close
	Asleep // not a phase, and so their number
)

func (p Phase) String() string {
	return [...]string{"timers", "pending", "prepare", "poll", "check", "slices", "close", "asleep"}[p]
}

// Queues is how much waits in a loop. In a [Snapshot] the names are in lower case.
type Queues struct{ Timers, Pending, Posted, Immediates, Slices, Closing, Tasks int }
