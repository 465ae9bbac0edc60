package primary

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

const (
	// dumpTime is how long a hung worker has to print its stacks, before it is killed outright.
	dumpTime = time.Second
	// mostOverMemory bounds the workers of one ID that drain after passing the memory limit.
	mostOverMemory = 4
)

// workerProc is a worker process, as its primary sees it. It is loop-only.
type workerProc struct {
	*osProcess
	primary    *Primary
	id         int
	generation *generation
	channel    *workerChannel
	state      State
	spawnedAt  time.Duration
	servingAt  time.Duration

	stopTimeout    time.Duration // 0 until it has said hello
	beat           workerlink.Beat
	ready          bool
	silentChecks   int
	needsReplacing bool // it serves until it has been replaced
	killScheduled  bool // SIGKILL is due within seconds
	exited         bool
	failure        error
	deadline       *scheduler.Timer
}

func (p *Primary) spawnWorker(g *generation, id, size int, captureStderr bool) (*workerProc, error) {
	s, err := newWorkerChannel(p.portSet, id)
	if err != nil {
		return nil, err
	}
	proc, err := spawn(g, s.workerEnd, size, captureStderr)
	if err != nil {
		s.close()
		return nil, err
	}
	s.link = proc.link
	m := &workerProc{osProcess: proc, primary: p, id: id, generation: g, channel: s, state: Starting}
	p.workers = append(p.workers, m)
	m.spawnedAt = tasks.Core(p.loop.Loop).Clock()
	m.limitStart()
	// A worker that breaks the link goes silent, which the other checks see.
	go proc.link.Listen(func(msg workerlink.Message) { p.post(func() { m.onMessage(msg, size) }) }, p.Route) //nolint:errcheck // see above
	go func() {
		err := proc.wait()
		p.post(func() { m.onExit(err) })
	}()
	return m, nil
}

func (m *workerProc) limitStart() {
	limit := m.generation.limits.StartTimeout
	m.setDeadline(limit-(tasks.Core(m.primary.loop.Loop).Clock()-m.spawnedAt), func() {
		m.fail(fmt.Errorf("it was not ready within %v", limit))
	})
}

func (m *workerProc) pid() int { return m.cmd.Process.Pid }

func (m *workerProc) emit(kind EventKind, err error) { m.primary.emit(Event{kind, m.id, m.pid(), err}) }

func (m *workerProc) setDeadline(d time.Duration, expire func()) {
	m.clearDeadline()
	m.deadline = m.primary.loop.SetTimeout(d, expire)
}

func (m *workerProc) clearDeadline() {
	if m.deadline != nil {
		m.deadline.Stop()
	}
}

func (m *workerProc) killAfter(d time.Duration) {
	m.setDeadline(d, func() {
		m.failure = cmp.Or(m.failure, fmt.Errorf("%w, and it had to be killed", m.primary.cfg.ErrDrainTimeout))
		m.signal(syscall.SIGKILL)
	})
}

func (m *workerProc) onMessage(msg workerlink.Message, size int) {
	defer m.primary.changed.Wake()
	switch {
	case m.exited:
	case msg.Hello != nil && m.state == Starting:
		if err := m.welcome(msg.Hello, size); err != nil {
			m.fail(err)
		}
	case msg.Ready != nil && m.state == Starting:
		m.clearDeadline()
		m.beat, m.ready = *msg.Ready, true
	case msg.Beat != nil:
		m.noteBeat(*msg.Beat)
	case msg.Busy && m.state == Serving:
		m.primary.portSet.coordinator.NoteBusy(m.channel)
	case msg.State != nil:
		m.channel.noteState(msg.State)
	case msg.ReturnedUDP != nil:
		m.channel.noteUDPReturned(msg.ReturnedUDP.Listener, msg.ReturnedUDP.Number)
	case msg.Leave:
		m.leave()
	case msg.Ended != nil:
		m.noteEnd(msg.Ended)
	}
}

func (m *workerProc) welcome(hello *workerlink.Hello, size int) (err error) {
	p, s := m.primary, m.channel
	if m.generation == p.current && m.id < len(p.slots) {
		size = len(p.slots) // it may have changed since the spawn
	}
	welcome := &workerlink.Welcome{ID: m.id, Size: size, Generation: m.generation.number, BeatEvery: p.beatEvery(), TicketKeys: p.ticketKeys}
	if welcome.Version, err = hello.Version(); err != nil {
		return err
	}
	// A replacement is never refused: it may have read an edited file, and its ID would stay down.
	if m.generation == p.current {
		p.releases.learn(hello.Release)
	} else if err := p.admit(m.generation, hello.Release); err != nil {
		return err
	}
	m.limitStart()
	var addresses []string
	for _, ln := range hello.Listeners {
		addresses, s.moves = append(addresses, ln.Address), append(s.moves, ln.Moves)
	}
	if s.ports, err = p.portSet.portsFor(addresses); err != nil {
		return err
	}
	for _, port := range s.ports {
		welcome.Bound = append(welcome.Bound, workerlink.Address{Network: port.Addr.Network(), Name: port.Addr.String()})
		if !slices.Contains(m.generation.ports, port) {
			m.generation.ports = append(m.generation.ports, port)
		}
	}
	m.stopTimeout = max(hello.Patience, 1)
	m.link.Send(workerlink.Message{Welcome: welcome})
	p.updateRoutes()
	return nil
}

func (m *workerProc) noteBeat(beat workerlink.Beat) {
	m.beat = beat
	if !beat.Stuck {
		m.silentChecks = 0
	}
	if limit := m.generation.limits.MaxMemory; limit > 0 && beat.Memory > limit && m.state == Serving && !m.needsReplacing {
		m.needsReplacing = true
		m.emit(EventOverMemory, fmt.Errorf("it has %d bytes, and the limit is %d", beat.Memory, limit))
		m.primary.replace(m)
	}
}

// check counts silence in the primary's own ticks, so that a pause of the whole service blames nobody.
func (m *workerProc) check() {
	p := m.primary
	watched := m.state == Serving || m.state == Draining && !m.killScheduled && m.failure == nil && m.channel.report.Connections > 0
	m.silentChecks++
	if !watched || time.Duration(m.silentChecks-1)*p.beatEvery() < p.cfg.HangTimeout {
		return
	}
	m.failure = fmt.Errorf("its loop did not turn for %v", p.cfg.HangTimeout)
	m.emit(EventHung, m.failure)
	if m.state == Serving {
		p.replace(m)
	}
	m.killScheduled = true
	m.withdraw()
	m.signal(syscall.SIGQUIT)
	m.killAfter(dumpTime)
}

// leave follows a signal to the worker. It waits a moment, as the primary may be getting the same one.
func (m *workerProc) leave() {
	const moment = 100 * time.Millisecond
	switch m.state {
	case Starting:
		m.fail(errors.New("it was asked to stop"))
	case Serving:
		m.setDeadline(moment, func() {
			m.primary.replace(m)
			m.setDeadline(m.generation.limits.StartTimeout, func() {
				if m.primary.ctx.Err() == nil { // or else it serves out the drain delay
					m.retire()
				}
			})
		})
	}
}

func (m *workerProc) noteEnd(end *workerlink.Ended) {
	if end.Problem != "" && m.failure == nil && (!m.killScheduled || m.servingAt > 0) {
		failure := &workerError{text: end.Problem}
		if end.TimedOut {
			failure.sentinel = m.primary.cfg.ErrDrainTimeout
		}
		m.failure = failure
	}
	switch m.state {
	case Starting:
		m.fail(errors.New("it stopped before it served"))
	case Serving: // its loop has died
		m.primary.replace(m)
		m.withdraw()
		m.killAfter(workerlink.ExitTime)
	}
}

// workerError is an error of a worker process.
type workerError struct {
	text     string
	sentinel error // that it matches, if any
}

func (e *workerError) Error() string        { return e.text }
func (e *workerError) Is(target error) bool { return target == e.sentinel }

func (m *workerProc) serve() {
	m.state, m.servingAt, m.silentChecks = Serving, tasks.Core(m.primary.loop.Loop).Clock(), 0
	m.member.activate(m.generation)
	m.channel.enable()
	m.primary.updateRoutes()
	m.emit(EventServing, nil)
}

// withdraw deals to it no more.
func (m *workerProc) withdraw() {
	m.state = Draining
	m.channel.disable()
	m.primary.updateRoutes()
	m.primary.noteExhaustion()
}

// retire drains a worker that is serving, while others take its place.
func (m *workerProc) retire() {
	p := m.primary
	m.withdraw()
	m.channel.retire()
	m.killAfter(m.stopTimeout + workerlink.ExitTime)
	if m.needsReplacing {
		p.hurryOverMemory(m.id)
	}
}

// hurryOverMemory keeps a leak from filling the machine with workers that drain slowly.
func (p *Primary) hurryOverMemory(id int) {
	limit := min(p.current.limits.MaxDraining, mostOverMemory)
	draining := slices.DeleteFunc(slices.Clone(p.workers), func(other *workerProc) bool {
		return other.id != id || other.state != Draining || other.killScheduled || !other.needsReplacing
	})
	for _, oldest := range draining[:max(len(draining)-limit, 0)] {
		oldest.emit(EventCutShort, fmt.Errorf("%d workers that passed the memory limit are draining, and %d may", len(draining), limit))
		oldest.killScheduled = true
		oldest.link.Send(workerlink.Message{Hurry: true})
		oldest.killAfter(workerlink.HurriedDrain + workerlink.ExitTime)
	}
}

// fail ends a start that went wrong.
func (m *workerProc) fail(reason error) {
	m.failure = cmp.Or(m.failure, reason)
	m.abortStart()
	m.primary.changed.Wake()
}

// abortStart stops a worker that has not begun to serve.
func (m *workerProc) abortStart() {
	if m.state != Starting || m.exited {
		return
	}
	m.killScheduled = true
	m.withdraw()
	if m.stopTimeout == 0 {
		m.signal(syscall.SIGTERM) // it may not be listening yet, or be no Rota program at all
	}
	m.link.Send(workerlink.Message{Stop: true})
	m.killAfter(workerlink.ExitTime)
}

// stop follows the closing of the ports. The worker keeps its channel, for what the primary still holds.
func (m *workerProc) stop() {
	m.abortStart()
	if m.killScheduled {
		return
	}
	m.link.Send(workerlink.Message{Stop: true})
	if m.state == Serving {
		m.state = Draining
		m.killAfter(m.stopTimeout + workerlink.ExitTime)
	}
}

func (m *workerProc) onExit(status error) {
	p := m.primary
	switch {
	case m.state == Starting:
		m.failure = fmt.Errorf("it exited before it was ready: %w", cmp.Or(status, errExitedCleanly))
	case m.state == Serving:
		m.failure = cmp.Or(status, errExitedCleanly)
		p.replace(m)
	case m.servingAt > 0:
		m.failure = cmp.Or(m.failure, status)
	}
	m.exited, m.state = true, Down
	m.clearDeadline()
	p.workers = slices.DeleteFunc(p.workers, func(other *workerProc) bool { return other == m })
	m.channel.close()
	p.updateRoutes()
	p.noteExhaustion()
	m.emit(EventExited, m.failure)
	p.changed.Wake()
}

var errExitedCleanly = errors.New("exit status 0")
