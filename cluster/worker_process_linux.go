package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/metrics"
)

var (
	errSecondCluster = errors.New("only one server of a program can be in process mode: give the others Mode \"worker\", or one server all the listeners")
	errPrimaryGone   = errors.New("the primary has ended")
)

// workerProcess is a worker's side of the conversation with its primary.
type workerProcess struct {
	*Cluster
	link      *workerlink.Link
	toPrimary *primaryChannel
	end       func(error) // begins the stop
	welcomed  chan *workerlink.Welcome
	mu        sync.Mutex // an order either fails the start, or finds it running
}

func (c *Cluster) startWorkerProcess(ctx context.Context, failed func(error)) (stopper, error) {
	if process.Self.InProcessMode.Swap(true) {
		return nothing, errSecondCluster
	}
	link, err := workerlink.ToPrimary()
	if err != nil {
		return nothing, err
	}
	p := &workerProcess{Cluster: c, link: link, end: failed, welcomed: make(chan *workerlink.Welcome, 1)}
	stop, err := p.start(ctx)
	if err != nil {
		return func() error {
			p.sendEnded(err)
			return stop()
		}, err
	}
	return func() error {
		result := stop()
		// A signal to the whole group can come after the program has stopped listening, and would cut its clean-up short.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM)
		c.onStopped()
		p.sendEnded(result)
		return result
	}, nil
}

func (p *workerProcess) start(ctx context.Context) (stopper, error) {
	welcome, err := p.join(ctx)
	if err != nil {
		p.discardLoops()
		return nothing, err
	}
	if err := p.runLoops(ctx, p.end); err != nil {
		return p.stopLoops, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		return p.stopLoops, interrupted(ctx)
	}
	p.running.Store(true)
	close(process.Self.WorkerStarted)
	go p.beat(welcome.BeatEvery)
	return p.stop, nil
}

// join makes the worker before it says hello, since messages may follow the welcome at once.
func (p *workerProcess) join(ctx context.Context) (_ *workerlink.Welcome, err error) {
	workerlink.SetOrphanGrace(p.stopTimeout() + workerlink.ExitTime)
	if err := p.makeLoops(); err != nil {
		return nil, err
	}
	w := p.workers[0]
	importer, ok := w.sockets.Network().(driver.Importer)
	if !ok {
		return nil, fmt.Errorf("the driver %q cannot take connections from another process", p.cfg.Loop.Driver)
	}
	if p.toPrimary, err = newPrimaryChannel(w, p.link, importer, workerlink.ChannelFD); err != nil {
		return nil, err
	}
	shm.WarnIfMissing(w.loop.Logger())
	w.primary, w.transfer, p.uplink = p.toPrimary, p.toPrimary, p.link.Forward
	hello := &workerlink.Hello{Oldest: workerlink.OldestVersion, Newest: workerlink.NewestVersion, Patience: p.stopTimeout(), Release: p.release()}
	for _, ln := range p.listeners {
		hello.Listeners = append(hello.Listeners, workerlink.Listener{Address: ln.address, Moves: ln.protocol})
	}
	p.link.Send(workerlink.Message{Hello: hello})
	go p.listen(w)
	select {
	case welcome := <-p.welcomed:
		p.applyWelcome(welcome)
		return welcome, nil
	case <-ctx.Done():
		return nil, interrupted(ctx)
	}
}

func (p *workerProcess) applyWelcome(welcome *workerlink.Welcome) {
	p.workers[0].id, p.generation = welcome.ID, welcome.Generation
	for i, at := range welcome.Bound[:len(p.listeners)] {
		var addr net.Addr = &net.UnixAddr{Net: at.Network, Name: at.Name}
		switch ip, err := netip.ParseAddrPort(at.Name); {
		case err != nil:
		case at.Network == "tcp":
			addr = net.TCPAddrFromAddrPort(ip)
		case at.Network == "udp":
			addr = net.UDPAddrFromAddrPort(ip)
		}
		p.listeners[i].bound.Store(&addr)
	}
	process.Self.Bus.SetUplink(p.uplink)
}

func (p *workerProcess) listen(w *Worker) {
	_ = p.link.Listen(p.onMessage, w.dispatcher.DeliverRemote) // whatever ended it, the primary is out of reach
	process.Self.Bus.SetUplink(nil)
	p.beginStop(errPrimaryGone, func(w *Worker) {
		w.loop.Logger().Warn("the primary has ended: draining", "worker", w.id)
		w.post(p.toPrimary.channel.Close)
		p.stopWorker(w)
	})
}

func (p *workerProcess) onMessage(m workerlink.Message) {
	switch {
	case m.Welcome != nil:
		p.onMessage(workerlink.Message{Size: m.Welcome.Size})
		p.onMessage(workerlink.Message{TicketKeys: m.Welcome.TicketKeys})
		p.welcomed <- m.Welcome
	case m.Size > 0:
		p.size.Store(int64(m.Size))
		budget.SetProcesses(m.Size)
		procs.SetProcesses(m.Size)
	case m.TicketKeys != nil:
		p.useTicketKeys(m.TicketKeys)
	case m.Survey != nil:
		p.workers[0].post(func() { p.toPrimary.answer(m.Survey) })
	case m.MakeWay != nil:
		p.workers[0].post(func() { p.workers[0].makeWay(p.toPrimary.listenerAt(m.MakeWay.Listener), m.MakeWay.Clients) })
	case m.Offload != nil:
		p.workers[0].post(func() { p.workers[0].loadWatch.Offload(m.Offload.Load) })
	case m.RecallUDP != nil:
		p.workers[0].post(func() { p.toPrimary.recallUDP(*m.RecallUDP) })
	case m.Unready:
		p.unready.Store(true)
	case m.Retire != nil:
		p.beginStop(ErrDraining, func(w *Worker) {
			w.post(p.acceptLoops[0].closePorts) // the primary has the same sockets
			w.requestRetire(m.Retire.Movable)
		})
	case m.Stop:
		p.beginStop(ErrDraining, p.stopWorker)
	case m.Hurry:
		p.beginStop(ErrDraining, func(w *Worker) {
			p.stopWorker(w)
			w.post(func() { w.loop.SetTimeout(workerlink.HurriedDrain, w.abortAll) })
		})
	}
}

// useTicketKeys gives each listener keys of its own, as a session of one must not pass at another.
func (p *workerProcess) useTicketKeys(keys [][]byte) {
	for i, key := range workerlink.ListenerKeys(p.addresses()) {
		if use := p.listeners[i].useKeys; use != nil {
			own := make([][32]byte, len(keys))
			for j := range keys {
				own[j] = sha256.Sum256(fmt.Appendf(nil, "%x %s %s %d", keys[j], key.Network, key.Name, key.Repeat))
			}
			use(own)
		}
	}
}

// beginStop fails a start that is under way, and otherwise passes the order on.
func (p *workerProcess) beginStop(cause error, order func(*Worker)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running.Load() {
		order(p.workers[0])
	}
	p.startDraining(ErrDraining)
	p.end(cause)
}

func (p *workerProcess) stopWorker(w *Worker) {
	w.post(p.acceptLoops[0].stop)
	w.requestStop()
}

// stop waits for the primary's word. A signal to the whole group ends the program's context
// here as well, and draining at once would turn away what the primary is still sending.
func (p *workerProcess) stop() error {
	w := p.workers[0]
	if p.draining.Err() == nil && !w.gone() {
		p.link.Send(workerlink.Message{Leave: true})
		select {
		case <-p.draining.Done():
		case <-w.ended:
		}
	}
	giveUp, cancel := context.WithTimeout(context.Background(), p.stopTimeout())
	defer cancel()
	return p.joinWorkers(giveUp)
}

func (p *workerProcess) sendEnded(result error) {
	ended := &workerlink.Ended{TimedOut: errors.Is(result, ErrDrainTimeout)}
	if result != nil {
		ended.Problem = workerlink.Clip(result.Error())
	}
	p.link.Send(workerlink.Message{Ended: ended})
	p.link.Flush()
}

// beat reports the worker's room for connections, then that it is ready, and then sends heartbeats.
func (p *workerProcess) beat(every time.Duration) {
	w, reported := p.workers[0], make(chan struct{})
	w.post(func() {
		p.toPrimary.channel.Report()
		close(reported)
	})
	select {
	case <-reported:
	case <-w.ended:
		return
	}
	if err := workerlink.RestoreStderr(); err != nil {
		w.loop.Logger().Warn("standard error goes through the primary", "error", err)
	}
	meter := w.core.Meter()
	var calls uint32 // the loop's, when its lag was last timed
	state := func() *workerlink.Beat {
		beat := &workerlink.Beat{Stuck: w.busy() > 2*every, Memory: procs.Resident()}
		// An idle loop has no lag. Waking it to find out would also wake all that watches it.
		if pulse := meter.Pulse(); pulse.Phase() != metrics.Asleep || pulse.Calls() != calls || meter.Overdue() {
			beat.Lag = w.lag()
			calls = meter.Pulse().Calls()
		}
		return beat
	}
	p.link.Send(workerlink.Message{Ready: state()})
	for beats := time.Tick(every); ; {
		select {
		case <-beats:
			p.link.Offer(workerlink.Message{Beat: state()})
		case <-w.ended:
			return
		}
	}
}
