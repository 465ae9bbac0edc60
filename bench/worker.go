package bench

import (
	"context"
	"net/netip"
	"time"

	"github.com/rota/rota/bench/internal/hrtimer"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/reactor"
)

// shortestSleep bounds how often a high rate wakes a loop, and so what waking costs.
const shortestSleep = 50 * time.Microsecond

// worker is a loop with its share of a run. While the loop runs, only it may touch the worker.
type worker struct {
	plan    *plan
	ctx     context.Context
	loop    *reactor.Loop
	epoch   time.Time
	address netip.AddrPort // zero until the host has answered
	opener  opener
	clients []*client
	free    list.Ring[*client] // those with room for a request, the longest waiting first
	scratch []byte             // for HTTP/2 output, or a datagram

	contact           *contact
	heard             bool // this loop has set contact.heard
	datagramsInFlight int
	settled           chan<- struct{} // is told when there are none, after the stage; may be nil

	stage    uint8 // counts those that have begun
	schedule schedule
	until    time.Duration // when everything stops
	// Counts of the stage's requests: those that are due, those given to a client, and those with an outcome.
	dueCount, issued, completed int64
	finished                    chan<- time.Duration // gets the time at which the whole quota had completed; may be nil

	alarm   *hrtimer.Alarm // nil in a closed loop
	alarmAt time.Duration

	tally       *tally // since the last collect
	counters    counters
	streamLimit int // the lowest that a server set, if that is below the plan's
}

// newWorker returns a worker that the caller must run, which also frees its loop.
func newWorker(ctx context.Context, p *plan, index int, epoch time.Time, contact *contact) (*worker, error) {
	loop, err := reactor.New(reactor.Config{
		StallThreshold: reactor.NoStallReports, DialTimeout: p.Timeout, HandshakeTimeout: p.Timeout,
		WriteTimeout: 2 * p.Timeout, LingerTimeout: closeTimeout,
	})
	if err != nil {
		return nil, err
	}
	seam.Open(loop).SkipKeepAlive()
	own := share{int64(index), int64(p.Loops), int64(p.Connections)}
	w := &worker{
		plan: p, ctx: ctx, loop: loop, epoch: epoch, contact: contact, clients: make([]*client, own.of(own.connections)),
		schedule: schedule{share: own}, until: forever, tally: newTally(), counters: newCounters(len(p.Targets)), streamLimit: p.Streams,
	}
	for i := range w.clients {
		w.clients[i] = &client{worker: w, depth: p.depth()}
	}
	loop.Hold()
	return w, nil
}

// setAlarm readies the worker for a fixed rate. Waking the loop is enough, as it dispatches on every turn.
func (w *worker) setAlarm() (err error) {
	w.alarm, err = hrtimer.New(func() { _ = w.loop.Post(func() {}) }) // a loop that refuses is awake, or over
	return err
}

func (w *worker) run() {
	_ = w.loop.Run(w.ctx) // it only ends by being cancelled
	if w.alarm != nil {
		w.alarm.Close()
	}
}

func (w *worker) clock() (now time.Duration, running bool) {
	now = time.Since(w.epoch)
	return now, now < w.until
}

// begin starts a stage. The previous one's backlog is dropped, and its pending requests will not be counted.
func (w *worker) begin(st stage, finished chan<- time.Duration) {
	if w.alarm != nil && w.schedule.rate == 0 {
		w.loop.OnPrepare(w.sendDue)
	}
	w.schedule, w.until, w.finished = newSchedule(w.schedule.share, st, w.plan.Rate), st.until, finished
	w.dueCount, w.issued, w.completed, w.alarmAt = 0, 0, 0, 0
	if w.plan.Rate == 0 {
		w.dueCount = w.schedule.quota
	}
	w.stage++
	w.tally.reset()
	w.counters.reset()
	for _, c := range w.clients {
		w.markFree(c)
	}
	if now, running := w.clock(); running {
		w.dispatch(now)
	}
}

func (w *worker) markFree(c *client) {
	if !c.isFree && c.hasRoom() {
		c.isFree = true
		w.free.Push(c)
	}
}

// dispatch gives the requests that are due to the clients that have room.
func (w *worker) dispatch(now time.Duration) {
	paced, known := w.schedule.rate > 0, w.dueCount
	if paced {
		w.updateDue(now)
	}
	for w.issued < w.dueCount && w.free.Len() > 0 {
		c, start := w.free.Pop(), now
		c.isFree = false
		if !c.hasRoom() {
			continue
		}
		if paced {
			start = w.schedule.due(w.issued)
		}
		request := pendingRequest{start: start, sent: now, stage: w.stage, script: w.schedule.script(w.issued, len(w.plan.scripts))}
		w.issued++
		c.issue(request)
		w.markFree(c)
	}
	w.counters.queued += w.dueCount - max(w.issued, known)
	if w.completed == w.schedule.quota && w.finished != nil {
		w.finished <- now
		w.finished = nil
	}
}

func (w *worker) countReply(request pendingRequest, status int, now time.Duration) {
	if request.stage != w.stage {
		return
	}
	w.completed++
	w.counters.statuses[status]++
	w.tally.addReply(status, now-request.start)
	if len(w.counters.targets) > 0 {
		own := &w.counters.targets[request.script]
		own.addReply(status, now-request.start)
		addCount(&own.statuses, status, 1)
	}
}

// countFailure takes whether err ended an attempt to connect with TLS.
func (w *worker) countFailure(request pendingRequest, err error, handshaking bool) {
	if request.stage != w.stage {
		return
	}
	w.completed++
	w.tally.addFailure(err, handshaking, &w.counters.causes)
	if len(w.counters.targets) > 0 {
		own := &w.counters.targets[request.script]
		own.addFailure(err, handshaking, &own.causes)
	}
}

func (w *worker) updateDue(now time.Duration) {
	if due := w.schedule.dueBy(now); due > w.dueCount {
		w.schedule.waits(w.dueCount, due, 1, now, w.counters.lag.add)
		w.dueCount = due
	}
}

// sendDue runs before each poll, so a busy loop needs no alarm to be on time.
func (w *worker) sendDue() {
	now, running := w.clock()
	if !running {
		return
	}
	w.dispatch(now)
	if w.alarmAt <= now && w.dueCount < w.schedule.quota {
		w.alarmAt = max(w.schedule.due(w.dueCount), now+shortestSleep)
		w.alarm.Set(w.alarmAt - time.Since(w.epoch))
	}
}

// stop ends the run at a time, unless it has ended. It leaves the worker's state as it was then.
func (w *worker) stop(at time.Duration) {
	w.until = min(w.until, at)
	if w.schedule.rate > 0 {
		w.updateDue(w.until)
	}
}
