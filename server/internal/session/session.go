// Package session joins a connection or a stream to the task that handles its input. It bounds that
// input, and counts what a message holds against the memory budget. HTTP and TCP handlers share it.
package session

import (
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// ReadAhead is how much is read while a handler awaits. Reading on at all is
	// what lets it hear that its client has left.
	ReadAhead = 64 << 10
	// messagesPerTurn bounds the requests or frames that one connection gets served while others wait.
	messagesPerTurn = 128
	// maxSpareSessions bounds a service's spare sessions.
	maxSpareSessions = 128
)

// Flow is what carries a session's bytes: a connection, or one stream of one.
type Flow interface {
	budget.Holder
	budget.Staller
	PauseInput()
	ResumeInput()
	// Full reports whether output has to wait for the peer.
	Full() bool
	Closing() bool
}

// Session joins a flow's events to the task that handles its input. It bounds
// the input that is buffered, and counts its memory against the budget.
type Session struct {
	Loop    *reactor.Loop
	Core    *core.Loop
	Input   buffer.Input
	Task    *scheduler.Task
	Running bool // the task has started, and not ended
	Paused  bool
	uses    uint32 // how often its memory was released
	served  int    // messages since the task last yielded
	flow    Flow
	memAccount
}

// Init must precede any other call.
func (s *Session) Init(loop *reactor.Loop, f Flow) {
	s.Loop, s.Core, s.flow, s.Task = loop, tasks.Core(loop.Loop), f, new(scheduler.Task)
}

// Start runs body as the session's task, which must not be running.
func (s *Session) Start(body seam.TaskBody) {
	s.Running, s.served = true, 0
	s.Task = tasks.Reusable(s.Task)
	tasks.Start(s.Loop.Loop, s.Task, body)
}

// Pause stops the flow's input until Resume or WantInput.
func (s *Session) Pause() {
	s.Paused = true
	s.flow.PauseInput()
}

// Resume undoes Pause.
func (s *Session) Resume() {
	s.Paused = false
	s.flow.ResumeInput()
}

// WantInput is called when what has arrived is not enough. Nothing may be on loan from it.
func (s *Session) WantInput() {
	s.Input.Recycle()
	s.AwaitsInput = true
	s.updateAccount()
	if s.Paused {
		s.Resume()
	}
}

// Reset empties the session for its next use.
func (s *Session) Reset() {
	s.Input.Skip(s.Input.Len())
	s.WantInput()
	s.ReleaseMemory()
}

// SetClientGone says whether the task, if it waits for a permit, is to give up its place.
func (s *Session) SetClientGone(gone bool) { tasks.SetUnwanted(s.Task, gone) }
