package tracking

// Kind is what a resource is.
type Kind uint8

// The kinds up to Listener are the handles, which a loop counts to know whether it is alive.
const (
	Timeout Kind = iota
	Interval
	Immediate
	Watcher
	Hold
	Connection
	Listener
	Tick
	Microtask
	Post
	Task
	Offload
	Dial
	Child
	Future
	Permit
	// Untracked stands for all that keeps the loop alive and is older than its tracker.
	Untracked
)

var names = [...]string{
	Timeout: "timeout", Interval: "interval", Immediate: "immediate", Watcher: "watcher", Hold: "hold",
	Connection: "connection", Listener: "listener", Tick: "tick", Microtask: "microtask", Post: "post", Task: "task",
	Offload: "offload", Dial: "dial", Child: "child", Future: "future", Permit: "permit", Untracked: "untracked",
}

func (k Kind) String() string { return names[k] }

func (k Kind) isHandle() bool { return k <= Listener }

func (k Kind) keepsAlive() bool { return k != Future && k != Permit }
