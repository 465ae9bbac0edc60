package server

import (
	"slices"
	"sync/atomic"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

// backlogPerTurn bounds the datagrams that one peer's backlog gets handled while others wait.
const backlogPerTurn = 128

// udpRunner is a task that calls the handler.
type udpRunner struct {
	service *udpService
	node    list.Node[*udpRunner]
	task    atomic.Pointer[scheduler.Task]
	serial  atomic.Uint64 // grows after each call
	running bool
	current driver.Datagram
	copied  *buffer.Bytes // current's bytes, if it is of the batch, as the driver's do not outlast an await
	backlog *udpBacklog   // nil while it handles the batch
}

func (r *udpRunner) start() {
	r.running = true
	r.task.Store(tasks.Reusable(r.task.Load()))
	tasks.Start(r.service.worker.Loop().Loop, r.task.Load(), r)
}

// Run is the task.
func (r *udpRunner) Run() {
	s := r.service
	for r.backlog == nil {
		d := s.next()
		if d == nil {
			return
		}
		r.copied = buffer.Append(nil, d.Data)
		r.current = driver.Datagram{Data: r.copied.B, Peer: d.Peer, Local: d.Local}
		r.handle()
		s.socket.FlushIfDue()
	}
	for served := 1; r.backlog.waiting.Len() > 0; served++ {
		if served%backlogPerTurn == 0 {
			_ = tasks.NextTurn(r.task.Load()) // only the socket's close cancels it
		}
		r.current = r.backlog.waiting.Pop()
		if s.closed {
			s.socket.Meter.Drop(metrics.DroppedAtStop, 1)
			r.endCall()
		} else {
			r.handle()
		}
	}
}

func (r *udpRunner) handle() {
	d := &r.current
	err := r.service.Datagram(UDPPeer{runner: r, serial: r.serial.Load(), remote: d.Peer, local: d.Local}, slices.Clip(d.Data))
	r.endCall()
	if err != nil {
		r.service.fail(d.Peer, err)
	}
	if t := tasks.Renew(r.task.Load()); t != r.task.Load() {
		r.task.Store(t)
	}
}

func (r *udpRunner) endCall() {
	s, data := r.service, r.current.Data
	r.serial.Add(1)
	if r.backlog != nil {
		s.count(r.backlog, -1, -len(data))
	}
	if s.core.Debug() {
		buffer.Poison(data)
	}
	if r.copied != nil {
		r.copied.Put()
		r.copied = nil
	}
}

// Ended follows Run, outside the task.
func (r *udpRunner) Ended(crash error) {
	r.running = false
	if crash != nil {
		r.endCall()
		r.service.fail(r.current.Peer, crash)
	}
	if r.backlog != nil && r.backlog.waiting.Len() > 0 {
		r.service.core.Pend(seam.Func(r.start)) // starting here would nest a call for each panic
		return
	}
	r.service.release(r)
}
