// Package workerlink is the conversation between a primary and a worker process, which may be of different releases.
//
// A frame is two big-endian 32-bit lengths, a JSON header, and a body. That, the descriptors that a
// worker inherits, and Hello's two versions never change. Readers ignore fields that they do not know,
// so a release may add any that an older one can do without; other changes need a new version, which
// also covers the packets of package fdpass.
package workerlink

import (
	"fmt"
	"time"

	"github.com/rota/rota/internal/ipc/bus"
)

// The versions that this release speaks.
const (
	OldestVersion = 2
	NewestVersion = 2
)

const (
	// HurriedDrain is the time that a worker has for its connections after Hurry.
	HurriedDrain = 2 * time.Second
	// ExitTime is the time that a worker's program has to clean up, beyond the longest that its stop can take.
	ExitTime = 5 * time.Second
)

// Message has one of its fields set.
type Message struct {
	// From a worker, in this order. Beats go on from Ready to Ended.
	Hello *Hello `json:"hello,omitempty"`
	Ready *Beat  `json:"ready,omitempty"`
	Beat  *Beat  `json:"beat,omitempty"`
	Leave bool   `json:"leave,omitempty"` // its program asks for a stop
	Ended *Ended `json:"ended,omitempty"`

	// From the primary.
	Welcome    *Welcome `json:"welcome,omitempty"`
	Size       int      `json:"size,omitempty"`
	TicketKeys [][]byte `json:"ticket_keys,omitempty"`
	Unready    bool     `json:"unready,omitempty"` // a stop is coming
	Retire     *Retire  `json:"retire,omitempty"`
	Stop       bool     `json:"stop,omitempty"`
	Hurry      bool     `json:"hurry,omitempty"` // Stop, with little time

	// These balance the workers. A release that does not know them ignores them, and its connections stay where they are.
	Busy    bool     `json:"busy,omitempty"`     // from a worker that several connections keep busy
	Survey  *Waiting `json:"survey,omitempty"`   // asks for State
	State   *State   `json:"state,omitempty"`    // from a worker, for each Survey
	MakeWay *Waiting `json:"make_way,omitempty"` // close an idle connection for each
	Offload *Offload `json:"offload,omitempty"`

	// These pass a UDP socket from one worker to another, so that the two never read it at once.
	RecallUDP   *UDPSocket `json:"recall_udp,omitempty"`   // from the primary; Retire implies it
	ReturnedUDP *UDPSocket `json:"returned_udp,omitempty"` // from a worker that has stopped reading it
}

// Hello introduces a worker.
type Hello struct {
	Oldest    int           `json:"oldest"`
	Newest    int           `json:"newest"`
	Listeners []Listener    `json:"listeners"`
	Patience  time.Duration `json:"patience"`          // the longest that its stop can take
	Release   *Release      `json:"release,omitempty"` // nil from a release that does not describe itself
}

// Release is what a program's configuration asks of its primary, which a reload does not replace.
type Release struct {
	Limits Limits `json:"limits"`
	// Workers is the setting, and 0 for the default.
	Workers int `json:"workers"`
	// Fixed has the settings that only a restart changes, by name.
	Fixed map[string]string `json:"fixed"`
	// Handlers names the code that must run in the primary, each with the shape of its messages.
	Handlers map[string]string `json:"handlers"`
}

// Limits are the primary's settings that a reload changes. Package cluster documents them.
type Limits struct {
	StartTimeout  time.Duration `json:"start_timeout"`
	RestartWindow time.Duration `json:"restart_window"`
	MaxRestarts   int           `json:"max_restarts"`
	MaxDraining   int           `json:"max_draining"`
	MaxMemory     int64         `json:"max_memory"`
}

// Listener is an address that a worker serves.
type Listener struct {
	// Address begins with "udp://" for datagrams, which a primary from before those refuses.
	Address string `json:"address"`
	// Moves names the protocol of the connections that it gives to other workers and takes from them, if it does.
	Moves string `json:"moves,omitempty"`
}

// Version returns the newest version that both sides speak.
func (h *Hello) Version() (int, error) {
	version := min(h.Newest, NewestVersion)
	if version < max(h.Oldest, OldestVersion) {
		return 0, fmt.Errorf("it speaks versions %d to %d of the worker protocol, and the primary %d to %d: restart the service instead",
			h.Oldest, h.Newest, OldestVersion, NewestVersion)
	}
	return version, nil
}

// Welcome answers Hello.
type Welcome struct {
	Version    int           `json:"version"`
	ID         int           `json:"id"`
	Size       int           `json:"size"`
	Generation int           `json:"generation"`
	Bound      []Address     `json:"bound"` // by listener
	BeatEvery  time.Duration `json:"beat_every"`
	TicketKeys [][]byte      `json:"ticket_keys"` // the newest first
}

// Address is a bound one.
type Address struct {
	Network string `json:"network"`
	Name    string `json:"name"`
}

// Beat is a worker's state.
type Beat struct {
	Lag    time.Duration `json:"lag"`
	Stuck  bool          `json:"stuck,omitempty"` // its loop has not polled since the last one
	Memory int64         `json:"memory"`
}

// Retire tells a worker to drain while others serve on.
type Retire struct {
	Movable []bool `json:"movable"` // by listener
}

// UDPSocket names one of a listener's sockets.
type UDPSocket struct {
	Listener int `json:"listener"`
	Number   int `json:"number"`
}

// Waiting is the clients that wait for room at the connection limit.
type Waiting struct {
	Listener int `json:"listener"` // -1 if there are none
	Clients  int `json:"clients"`
}

// State answers a Survey.
type State struct {
	At   time.Duration   `json:"at"`             // on the loop's clock
	Busy time.Duration   `json:"busy"`           // the loop's time outside sleep
	Idle []time.Duration `json:"idle,omitempty"` // of each connection that would make way
}

// Offload tells a busy worker to send connections back, for a worker that has this load, from 0 to 1.
type Offload struct {
	Load float64 `json:"load"`
}

// Ended is the result of a worker's run.
type Ended struct {
	Problem  string `json:"problem,omitempty"`
	TimedOut bool   `json:"timed_out,omitempty"`
}

// header is a Message, or a message or reply of the bus. The version fixes the JSON names.
type header struct {
	Message
	Serial     uint64       `json:"serial,omitempty"`
	BusMessage *bus.Message `json:"letter,omitempty"`
	BusReply   *bus.Reply   `json:"answer,omitempty"`
}
