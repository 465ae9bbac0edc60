package primary

import "time"

// This file has what a primary reports. Package cluster converts each to its public type of the same name.

// EventKind says what happened.
type EventKind uint8

// The kinds of event.
const (
	EventServing EventKind = iota
	EventExited
	EventHung
	EventOverMemory
	EventCrashLoop
	EventCutShort
	EventReloaded
	EventReloadFailed
	EventScaled
	EventScaleFailed
)

// Event is something that a primary did or saw. Worker is -1 if it concerns them all.
type Event struct {
	Kind        EventKind
	Worker, PID int
	Err         error
}

// State is a stage of a worker's life.
type State uint8

// The states.
const (
	Starting State = iota
	Serving
	Draining
	Down
)

// WorkerStatus describes a worker process.
type WorkerStatus struct {
	ID, PID                           int
	State                             State
	Generation, Connections, Restarts int
	Lag                               time.Duration
	Memory                            int64
}

// Moves counts what became of the connections of workers that retired.
type Moves struct{ Moved, Closed int }
