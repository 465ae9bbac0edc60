package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/cluster/internal/dispatch"
	"github.com/rota/rota/cluster/internal/jsonshape"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
)

// ToPrimary stands for the primary, in place of a worker's ID. In [WorkerMode] that is a loop of its own.
const ToPrimary = bus.Primary

const (
	maxMessage = 1 << 20
	// lightestMessage bounds the number of messages under way along with their bytes.
	lightestMessage = 4 << 10
)

var (
	// ErrNoRecipient means that the worker does not exist, is down, or ended before it answered.
	ErrNoRecipient = errors.New("the recipient is not there")
	// ErrMessageTooLarge means that a message takes more than 1 MiB.
	ErrMessageTooLarge = errors.New("the message is too large")
)

// ChannelConfig describes a [Channel]. It needs a name, and one handler at least.
type ChannelConfig[M, R any] struct {
	// Name identifies the channel to other processes, which may run another release of the program.
	Name string
	// OnWorker handles messages to a worker, from the end of its OnStart until its last connection has closed.
	OnWorker func(t *scheduler.Task, w *Worker, message M) (R, error)
	// OnPrimary handles messages to [ToPrimary], for as long as any worker runs. In [ProcessMode] it stays that of the
	// release that was started, so a reload fails if it would add one, or change the JSON of M or R.
	OnPrimary func(t *scheduler.Task, message M) (R, error)
	// MaxQueued bounds the bytes that one process has sent and that have not been handled
	// yet, counting 4 KiB at least for each message. Further senders wait. The default is 4 MiB.
	MaxQueued int
	// Timeout bounds that wait, and then the wait for a reply. The default is 10 s.
	Timeout time.Duration
}

// Channel carries messages of type M between the workers and the primary, and replies of type R.
// Both travel as JSON in either mode, so the recipient has a copy, of what JSON can hold.
//
// A recipient handles a channel's messages one at a time, as tasks on its loop, and those of one sender
// in order. A handler's error, or a reply that is too large, goes back as text to whoever waits for a reply,
// and is otherwise logged. A request times out if it waits for its own sender: from a handler
// to its own worker on the same channel, or from OnStart to its own worker.
//
// An ID names the worker that serves under it, so after a reload a draining worker's is its successor's.
// A worker process is down until its program has called Start, which may be after another's OnStart.
//
// The methods that take a task await, and the Blocking ones are for any goroutine but a loop's. A wait for
// room fails as a [semaphore.Semaphore]'s does, and then nothing was sent. A request that
// was cancelled or timed out afterwards is still handled.
type Channel[M, R any] struct {
	cluster *Cluster
	cfg     ChannelConfig[M, R]
	room    *semaphore.Semaphore
	losses  rate.Sometimes
}

// NewChannel adds a channel to c, or says what is wrong with cfg. Call it before Start, in every process.
func NewChannel[M, R any](c *Cluster, cfg ChannelConfig[M, R]) (*Channel[M, R], error) {
	c.mustNotHaveStarted("a channel was added")
	var problems setting.Problems
	setting.Default(&problems, "MaxQueued", &cfg.MaxQueued, 4<<20)
	setting.Default(&problems, "Timeout", &cfg.Timeout, 10*time.Second)
	ch := &Channel[M, R]{cluster: c, cfg: cfg, losses: rate.Sometimes{Interval: 10 * time.Second}}
	if cfg.Name == "" || c.channels[ch.address()] != nil {
		problems.Add(errors.New("it needs a Name of its own"))
	}
	if cfg.OnWorker == nil && cfg.OnPrimary == nil {
		problems.Add(errors.New("OnWorker is nil, and so is OnPrimary"))
	}
	if err := problems.Err(); err != nil {
		return nil, fmt.Errorf("the channel %q: %w", cfg.Name, err)
	}
	ch.room, _ = semaphore.New(semaphore.Config{Name: "rota/" + ch.address(), Limit: cfg.MaxQueued, Timeout: cfg.Timeout, FullWaits: true}) // both are positive
	c.channels[ch.address()] = ch.handle
	if cfg.OnPrimary != nil {
		shape := jsonshape.Of(reflect.TypeFor[M]()) + " -> " + jsonshape.Of(reflect.TypeFor[R]())
		c.asked.addHandler(fmt.Sprintf("the OnPrimary of channel %q", cfg.Name), shape)
	}
	return ch, nil
}

// address keeps the program's names apart from those that Rota uses.
func (ch *Channel[M, R]) address() string { return "channel/" + ch.cfg.Name }

// Send awaits room, and sends message to the worker with that ID. It does not wait for
// the handler. If the worker turns out to be down, the message is lost, and that is logged.
func (ch *Channel[M, R]) Send(t *scheduler.Task, to int, message M) error {
	return ch.post(ch.awaiting(t), &to, message, nil)
}

// Broadcast is Send to every worker: the sender too, and those that are starting or draining.
func (ch *Channel[M, R]) Broadcast(t *scheduler.Task, message M) error {
	return ch.post(ch.awaiting(t), nil, message, nil)
}

// Request is Send that awaits the handler's reply. After Timeout, its error matches [context.DeadlineExceeded].
func (ch *Channel[M, R]) Request(t *scheduler.Task, to int, message M) (reply R, err error) {
	loop := t.Loop()
	answered, settle := scheduler.NewFuture[bus.Reply](loop)
	err = ch.post(ch.awaiting(t), &to, message, func(a bus.Reply) {
		tasks.Core(loop).Deliver(seam.Func(func() { settle(a, nil) }))
	})
	if err != nil {
		return reply, err
	}
	defer loop.SetTimeout(ch.cfg.Timeout, func() { settle(bus.Reply{}, ch.noReply()) }).Stop()
	a, err := answered.Await(t)
	if err != nil {
		return reply, err
	}
	return ch.read(a)
}

// SendBlocking is [Channel.Send] for a plain goroutine.
func (ch *Channel[M, R]) SendBlocking(ctx context.Context, to int, message M) error {
	return ch.post(ch.blocking(ctx), &to, message, nil)
}

// BroadcastBlocking is [Channel.Broadcast] for a plain goroutine.
func (ch *Channel[M, R]) BroadcastBlocking(ctx context.Context, message M) error {
	return ch.post(ch.blocking(ctx), nil, message, nil)
}

// RequestBlocking is [Channel.Request] for a plain goroutine.
func (ch *Channel[M, R]) RequestBlocking(ctx context.Context, to int, message M) (reply R, err error) {
	answered := make(chan bus.Reply, 1)
	if err := ch.post(ch.blocking(ctx), &to, message, func(a bus.Reply) { answered <- a }); err != nil {
		return reply, err
	}
	select {
	case a := <-answered:
		return ch.read(a)
	case <-time.After(ch.cfg.Timeout):
		return reply, ch.noReply()
	case <-ctx.Done():
		return reply, context.Cause(ctx)
	}
}

type acquirer = func(weight int) (*semaphore.Permit, error)

func (ch *Channel[M, R]) awaiting(t *scheduler.Task) acquirer {
	return func(weight int) (*semaphore.Permit, error) { return ch.room.Acquire(t, weight) }
}

func (ch *Channel[M, R]) blocking(ctx context.Context) acquirer {
	return func(weight int) (*semaphore.Permit, error) { return ch.room.AcquireBlocking(ctx, weight) }
}

// post sends to everyone if to is nil. answered is nil if no reply is wanted.
func (ch *Channel[M, R]) post(acquire acquirer, to *int, message M, answered func(bus.Reply)) error {
	msg := bus.Message{Channel: ch.address(), To: *cmp.Or(to, new(bus.Everyone)), Quiet: answered == nil}
	err := ch.check(to)
	if err == nil {
		msg.Body, err = encode(message)
	}
	var permit *semaphore.Permit
	if err == nil {
		permit, err = acquire(min(max(len(msg.Body), lightestMessage), ch.cfg.MaxQueued))
	}
	if err != nil {
		return ch.wrap(err)
	}
	ch.cluster.route(msg, func(a bus.Reply) {
		permit.Release()
		if answered != nil {
			answered(a)
		} else if a.Absent {
			ch.losses.Do(func() {
				ch.cluster.cfg.logger().Warn("a message was lost", "channel", ch.cfg.Name, "to", msg.To, "error", a.Problem)
			})
		}
	})
	return nil
}

func (ch *Channel[M, R]) check(to *int) error {
	switch toPrimary := to != nil && *to == ToPrimary; {
	case !ch.cluster.loopsMade.Load():
		return errNotStarted
	case isClosed(ch.cluster.ended):
		return fmt.Errorf("%w: the server has stopped", ErrNoRecipient)
	case toPrimary && ch.cfg.OnPrimary == nil, !toPrimary && ch.cfg.OnWorker == nil:
		return errNoHandler
	case to != nil && !toPrimary && (*to < 0 || *to >= ch.cluster.WorkerCount()):
		return fmt.Errorf("%w: there is no worker %d", ErrNoRecipient, *to)
	default:
		return nil
	}
}

var errNoHandler = fmt.Errorf("%w: it has no handler for this channel", ErrNoRecipient)

func encode[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	if len(text) > maxMessage {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrMessageTooLarge, len(text), maxMessage)
	}
	return text, err
}

func (ch *Channel[M, R]) read(a bus.Reply) (reply R, err error) {
	switch {
	case a.Absent:
		err = fmt.Errorf("%w: %s", ErrNoRecipient, a.Problem)
	case a.Problem != "":
		err = errors.New(a.Problem)
	default:
		err = json.Unmarshal(a.Body, &reply)
	}
	return reply, ch.wrap(err)
}

func (ch *Channel[M, R]) noReply() error {
	return ch.wrap(fmt.Errorf("no reply after %v: %w", ch.cfg.Timeout, context.DeadlineExceeded))
}

func (ch *Channel[M, R]) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("channel %q: %w", ch.cfg.Name, err)
}

func (ch *Channel[M, R]) handle(t *scheduler.Task, w *Worker, msg bus.Message) (_ []byte, err error) {
	var message M
	if err := json.Unmarshal(msg.Body, &message); err != nil {
		return nil, err
	}
	var reply R
	switch {
	case w != nil && ch.cfg.OnWorker != nil:
		reply, err = ch.cfg.OnWorker(t, w, message)
	case w == nil && ch.cfg.OnPrimary != nil:
		reply, err = ch.cfg.OnPrimary(t, message)
	default: // the sender is of another release
		err = errNoHandler
	}
	if err != nil || msg.Quiet {
		return nil, err
	}
	return encode(reply)
}

// messageHandler returns the body of the reply. w is nil in the primary.
type messageHandler = func(t *scheduler.Task, w *Worker, msg bus.Message) ([]byte, error)

// handlersFor returns the handlers of w, or of the primary if w is nil, by channel.
func (c *Cluster) handlersFor(w *Worker) map[string]dispatch.Handler {
	handlers := map[string]dispatch.Handler{}
	for name, handle := range c.channels {
		handlers[name] = func(t *scheduler.Task, msg bus.Message) ([]byte, error) { return handle(t, w, msg) }
	}
	return handlers
}

// route takes a message from this process's program to its recipient.
func (c *Cluster) route(msg bus.Message, done func(bus.Reply)) {
	switch {
	case c.role != Standalone:
		c.uplink(msg, done)
	case msg.To == bus.Primary:
		c.dispatcher.Deliver(msg, done)
	case msg.To == bus.Everyone:
		all := make([]bus.Handler, len(c.workers))
		for i, w := range c.workers {
			all[i] = w.dispatcher.Deliver
		}
		bus.Broadcast(all, msg, done)
	default:
		c.workers[msg.To].dispatcher.Deliver(msg, done)
	}
}
