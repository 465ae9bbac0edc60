package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/base/seam"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

var errBoom = errors.New("boom")

// rig is a loop on a virtual clock, with a trace of what ran and what was logged.
// There time.Sleep in a callback stands for slow work, and a loop that would
// sleep for ever fails the test as a deadlock.
type rig struct {
	*Loop
	t      *testing.T
	inside *internals
	epoch  time.Time
	trace  []string
	logs   logBook
}

func onLoop(t *testing.T, scenario func(r *rig)) {
	t.Helper()
	onLoopWith(t, Config{}, scenario)
}

func onLoopWith(t *testing.T, cfg Config, scenario func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, epoch: time.Now()}
		cfg.Logger = slog.New(&r.logs)
		r.Loop = mustNew(t, cfg)
		r.inside = seam.Open(r.Loop)
		scenario(r)
		// A loop contains panics, so one in a test's own callback shows only here.
		for _, line := range r.logged() {
			t.Errorf("unexpected log: %s", line)
		}
	})
}

func mustNew(t *testing.T, cfg Config) *Loop {
	t.Helper()
	l, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func (r *rig) note(event any) { r.trace = append(r.trace, fmt.Sprint(event)) }

func (r *rig) noting(event string) func() { return func() { r.note(event) } }

// stamp notes an event with its time.
func (r *rig) stamp(event any) { r.note(fmt.Sprint(event, "@", time.Since(r.epoch))) }

func (r *rig) stamping(event string) func() { return func() { r.stamp(event) } }

func (r *rig) post(fn func()) {
	if err := r.Post(fn); err != nil {
		r.t.Errorf("Post: %v", err)
	}
}

func (r *rig) spawn(ctx context.Context, fn func(*Task)) *Future[int] {
	return Go(ctx, r.Loop, func(t *Task) (int, error) { fn(t); return 0, nil })
}

func (r *rig) run() {
	r.t.Helper()
	if err := r.Run(context.Background()); err != nil {
		r.t.Errorf("Run: %v", err)
	}
}

// expect runs the loop to its end and compares the trace.
func (r *rig) expect(want string) {
	r.t.Helper()
	r.run()
	r.expectTrace(want)
}

func (r *rig) expectTrace(want string) {
	r.t.Helper()
	if got := strings.Join(r.trace, " "); got != want {
		r.t.Errorf("trace:\n got %s\nwant %s", got, want)
	}
}

// logged returns the lines that no test has consumed, with those that were still queued.
func (r *rig) logged() []string {
	logqueue.Flush(r.Logger())
	return r.logs.lines
}

// expectLog consumes the oldest log line, which must contain every part.
func (r *rig) expectLog(parts ...string) {
	r.t.Helper()
	if len(r.logged()) == 0 {
		r.t.Errorf("nothing was logged, want %q", parts)
		return
	}
	for _, part := range parts {
		if !strings.Contains(r.logs.lines[0], part) {
			r.t.Errorf("log lacks %q: %s", part, r.logs.lines[0])
		}
	}
	r.logs.lines = r.logs.lines[1:]
}

func (r *rig) expectErr(err error, kinds ...error) {
	r.t.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			r.t.Errorf("error is %v, want %v", err, kind)
		}
	}
}

func (r *rig) expectPanic(part string, fn func()) {
	r.t.Helper()
	defer func() {
		if v := recover(); !strings.Contains(fmt.Sprint(v), part) {
			r.t.Errorf("panic is %v, want one about %q", v, part)
		}
	}()
	fn()
}

type labelKey struct{}

func labelled(ctx context.Context, label string) context.Context {
	return context.WithValue(ctx, labelKey{}, label)
}

func labelOf(ctx context.Context) string {
	label, _ := ctx.Value(labelKey{}).(string)
	return label
}

// logBook is a slog.Handler that keeps each record with its context's label.
type logBook struct{ lines []string }

func (*logBook) Enabled(context.Context, slog.Level) bool { return true }
func (b *logBook) WithAttrs([]slog.Attr) slog.Handler     { return b }
func (b *logBook) WithGroup(string) slog.Handler          { return b }

func (b *logBook) Handle(ctx context.Context, record slog.Record) error {
	line := record.Message + " label=" + labelOf(ctx)
	for attr := range record.Attrs {
		line += " " + attr.String()
	}
	b.lines = append(b.lines, line)
	return nil
}

// hookedPoller is a poller without I/O whose steps a test can observe.
type hookedPoller struct {
	*seam.Alarm
	prepare, dispatch, wake, close func()
	wait                           func(time.Duration)
	abort                          func(error)
}

func (r *rig) hookPoller() *hookedPoller {
	nothing := func() {}
	p := &hookedPoller{Alarm: seam.NewAlarm(), prepare: nothing, dispatch: nothing, close: nothing, abort: func(error) {}}
	p.wait, p.wake = p.Alarm.Wait, p.Alarm.Wake
	r.core.SetPoller(p)
	return p
}

func (p *hookedPoller) Prepare()                   { p.prepare() }
func (p *hookedPoller) Wait(timeout time.Duration) { p.wait(timeout) }
func (p *hookedPoller) Dispatch()                  { p.dispatch() }
func (p *hookedPoller) Wake()                      { p.wake() }
func (p *hookedPoller) Abort(cause error)          { p.abort(cause) }
func (p *hookedPoller) Close()                     { p.close() }
