//go:build unix

package reactor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

var errGaveUp = errors.New("the test gave up")

// parentTask is a test that runs as a task.
type parentTask struct {
	*world
	t *scheduler.Task
}

func asParent(t *testing.T, test func(parentTask)) {
	t.Helper()
	onSockets(t, func(w *world) { w.runParent(test) })
}

func (w *world) runParent(test func(parentTask)) {
	done := make(chan struct{})
	w.task(func(t *scheduler.Task) error {
		defer close(done)
		test(parentTask{w, t})
		return nil
	})
	rig.Receive(w, done)
}

func (p parentTask) spawn(cmd *exec.Cmd) *reactor.Child {
	p.Helper()
	child, err := reactor.Spawn(p.t, cmd)
	p.Must(err)
	return child
}

// spawnReady also awaits the word of a role that idles.
func (p parentTask) spawnReady(cmd *exec.Cmd) *reactor.Child {
	p.Helper()
	child := p.spawn(cmd)
	_, err := child.Stdout.Next(p.t)
	p.Must(err)
	return child
}

func (p parentTask) wantStream(from backpressure.Source[[]byte], want []byte) {
	p.Helper()
	got, err := io.ReadAll(backpressure.NewReader(p.t, from))
	p.Must(err)
	p.wantSame(got, want)
}

func (p parentTask) wantSame(got, want []byte) {
	p.Helper()
	if !bytes.Equal(got, want) {
		p.Fatalf("got %d bytes, %.60q; want %d, %.60q", len(got), got, len(want), want)
	}
}

func (p parentTask) beside(fn func(*scheduler.Task) error) (join func()) {
	future := scheduler.Go(p.t.Context(), p.t.Loop(), func(t *scheduler.Task) (struct{}, error) { return struct{}{}, fn(t) })
	return func() {
		p.Helper()
		_, err := future.Await(p.t)
		p.Must(err)
	}
}

func (p parentTask) within(d time.Duration, fn func() error) error {
	ctx, cancel := context.WithTimeout(p.t.Context(), d)
	defer cancel()
	return p.t.With(ctx, fn)
}

func (w *world) wantExit(err error) *exec.ExitError {
	w.Helper()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		w.Fatalf("got the error %v, want an exit status", err)
	}
	return exit
}

func (w *world) wantSignal(err error, want syscall.Signal) {
	w.Helper()
	if w.wantExit(err).Sys().(syscall.WaitStatus).Signal() != want {
		w.Fatalf("got %v, want the signal %v", err, want)
	}
}

func (w *world) wantReaped(pid int) {
	w.Helper()
	w.wantErr(syscall.Kill(pid, 0), syscall.ESRCH)
}

func (w *world) osPipe() (reads, writes *os.File) {
	reads, writes, err := os.Pipe()
	w.Must(err)
	w.Cleanup(func() { reads.Close(); writes.Close() })
	w.Must(reads.SetDeadline(time.Now().Add(rig.Patience)))
	return reads, writes
}

// watchFamily gives cmd a stderr whose end shows that its descendants are dead too.
func (w *world) watchFamily(cmd *exec.Cmd) (wantDead func()) {
	reads, writes := w.osPipe()
	cmd.Stderr = writes
	return func() {
		w.Helper()
		writes.Close()
		_, err := io.Copy(io.Discard, reads)
		w.Must(err)
	}
}

func writer(stdout, stderr, status int) *exec.Cmd {
	return role("write", strconv.Itoa(stdout), strconv.Itoa(stderr), strconv.Itoa(status))
}

func TestChildStreamsMoreThanAPipeHoldsBothWays(t *testing.T) {
	data := payload()[:plenty]
	asParent(t, func(p parentTask) {
		child := p.spawn(role("cat"))
		sent := p.beside(func(t *scheduler.Task) error {
			return backpressure.Pipe(t, backpressure.FromSeq(slices.Chunk(data, 100_000)), child.Stdin)
		})
		p.wantStream(child.Stdout, data)
		sent()
		p.Must(child.Wait(p.t))
		p.wantReaped(child.PID())
	})
}

func TestUnreadChildPausesItsSender(t *testing.T) {
	data := payload()[:plenty]
	asParent(t, func(p parentTask) {
		child, taken := p.spawn(role("cat")), 0
		sent := p.beside(func(t *scheduler.Task) error {
			for piece := range slices.Chunk(data, 4096) {
				if err := child.Stdin.Send(t, piece); err != nil {
					return err
				}
				taken += len(piece)
			}
			return child.Stdin.End(t, nil)
		})
		first, err := child.Stdout.Next(p.t)
		p.Must(err)
		for before := -1; before != taken; p.Must(p.t.Sleep(brief)) {
			before = taken
		}
		if taken > plenty/2 {
			p.Fatalf("%d bytes were taken while nobody read", taken)
		}
		p.wantSame(first, data[:len(first)])
		p.wantStream(child.Stdout, data[len(first):])
		sent()
	})
}

func TestUnreadStderrPausesNothingAndExplainsTheStatus(t *testing.T) {
	const size, kept = 1 << 20, 64 << 10
	asParent(t, func(p parentTask) {
		child := p.spawn(writer(100, size, 3))
		exit, tail := p.wantExit(child.Wait(p.t)), numbered(size)[size-kept:]
		if exit.ExitCode() != 3 {
			p.Fatalf("got %v, want status 3", exit)
		}
		p.wantSame(exit.Stderr, tail)
		p.wantStream(child.Stderr, tail)
		p.wantStream(child.Stdout, numbered(100))
	})
}

func TestStderrThatIsReadLosesNothing(t *testing.T) {
	asParent(t, func(p parentTask) {
		child := p.spawn(writer(0, 1<<20, 0))
		p.wantStream(child.Stderr, numbered(1<<20))
		p.Must(child.Wait(p.t))
	})
}

func TestChildKeepsWhatItsCommandSet(t *testing.T) {
	asParent(t, func(p parentTask) {
		var out bytes.Buffer
		cmd, attr := role("cat"), &syscall.SysProcAttr{Setsid: true}
		cmd.Stdin, cmd.Stdout, cmd.SysProcAttr = strings.NewReader("mine"), &out, attr
		child := p.spawn(cmd)
		p.Must(child.Wait(p.t))
		p.wantSame(out.Bytes(), []byte("mine"))
		if child.Stdin != nil || child.Stdout != nil || attr.Setpgid {
			p.Fatal("the command's own settings were replaced")
		}
	})
}

func TestChildInAnothersGroupIsKilledAlone(t *testing.T) {
	asParent(t, func(p parentTask) {
		leader, cmd := p.spawnReady(role("idle")), role("idle")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.PID()}
		member := p.spawnReady(cmd)
		member.Stdout.Stop(p.t, errGaveUp)
		p.wantSignal(member.Wait(p.t), syscall.SIGKILL)
		p.Must(leader.Signal(syscall.SIGTERM))
		p.wantSignal(leader.Wait(p.t), syscall.SIGTERM)
		p.wantErr(leader.Signal(syscall.SIGTERM), os.ErrProcessDone)
	})
}

func TestArgumentsPassThroughNoShell(t *testing.T) {
	args := []string{"; rm x $(y)", "`z` | *", "", "a  b\n'\"", "$HOME"}
	asParent(t, func(p parentTask) {
		stdout, _, err := reactor.Output(p.t, role("args", args...), 1000)
		p.Must(err)
		p.wantSame(stdout, fmt.Appendf(nil, "%q", args))
	})
}

func TestMissingProgramFailsTheStart(t *testing.T) {
	asParent(t, func(p parentTask) {
		_, err := reactor.Spawn(p.t, exec.Command("rota-has-no-such-program"))
		p.wantErr(err, exec.ErrNotFound)
		_, _, err = reactor.Output(p.t, exec.Command(p.TempDir()+"/absent"), 1)
		p.wantErr(err, os.ErrNotExist)
	})
}

func TestCancelledTaskStartsNoChild(t *testing.T) {
	asParent(t, func(p parentTask) {
		cmd := role("idle")
		p.wantErr(p.within(0, func() error {
			_, err := reactor.Spawn(p.t, cmd)
			return err
		}), context.DeadlineExceeded)
		if cmd.Process != nil {
			p.Fatal("it was started")
		}
	})
}

func TestCancellationKillsTheChildAndItsDescendants(t *testing.T) {
	asParent(t, func(p parentTask) {
		cmd := role("family")
		wantDead := p.watchFamily(cmd)
		ctx, cancel := context.WithCancelCause(p.t.Context())
		var child *reactor.Child
		p.Must(p.t.With(ctx, func() error { child = p.spawnReady(cmd); return nil }))
		cancel(errGaveUp)
		_, err := child.Stdout.Next(p.t)
		p.wantErr(err, errGaveUp)
		err = child.Wait(p.t)
		p.wantErr(err, context.Canceled)
		p.wantSignal(err, syscall.SIGKILL)
		p.wantReaped(child.PID())
		wantDead()
	})
}

func TestChildEndsWithItsTask(t *testing.T) {
	onSockets(t, func(w *world) {
		cmd := role("family")
		wantDead := w.watchFamily(cmd)
		w.runParent(func(p parentTask) { p.spawnReady(cmd) })
		wantDead()
	})
}

func TestChildThatOutlivedItsTaskEndsWithTheLoop(t *testing.T) {
	onSockets(t, func(w *world) {
		var child *reactor.Child
		w.runParent(func(p parentTask) {
			p.Must(p.t.With(context.WithoutCancel(p.t.Context()), func() error { child = p.spawn(role("cat")); return nil }))
		})
		w.runParent(func(p parentTask) {
			p.Must(child.Stdin.Send(p.t, []byte("alive")))
			echoed, err := child.Stdout.Next(p.t)
			p.Must(err)
			p.wantSame(echoed, []byte("alive"))
		})
		w.stop()
		w.wantReaped(child.PID())
	})
}

func TestCancelledAwaitsOnAChild(t *testing.T) {
	asParent(t, func(p parentTask) {
		child := p.spawn(role("cat"))
		p.wantErr(p.within(brief, func() error {
			_, err := child.Stdout.Next(p.t)
			return err
		}), context.DeadlineExceeded)
		p.Must(child.Stdin.Send(p.t, []byte("kept")))
		p.Must(child.Stdin.End(p.t, nil))
		p.wantErr(child.Stdin.Send(p.t, []byte("late")), os.ErrClosed)
		p.wantStream(child.Stdout, []byte("kept"))

		child = p.spawn(role("idle"))
		p.wantErr(p.within(brief, func() error { return child.Wait(p.t) }), context.DeadlineExceeded)
		p.wantReaped(child.PID())

		child, data := p.spawn(role("idle")), payload()
		p.wantErr(p.within(10*brief, func() error { return child.Stdin.Send(p.t, data) }), context.DeadlineExceeded)
		p.wantSignal(child.Wait(p.t), syscall.SIGKILL)
	})
}

func TestCutInputKillsTheChildBeforeItSeesAnEnd(t *testing.T) {
	asParent(t, func(p parentTask) {
		child := p.spawn(role("cat"))
		p.Must(child.Stdin.End(p.t, errGaveUp))
		err := child.Wait(p.t)
		p.wantErr(err, errGaveUp)
		p.wantSignal(err, syscall.SIGKILL)
	})
}

func TestCommandsOwnInputThatFailsKillsTheChildBeforeItSeesAnEnd(t *testing.T) {
	asParent(t, func(p parentTask) {
		cmd := role("cat")
		cmd.Stdin = io.MultiReader(strings.NewReader("a fragment"), iotest.ErrReader(errGaveUp))
		_, _, err := reactor.Output(p.t, cmd, 100)
		p.wantErr(err, errGaveUp)
		p.wantSignal(err, syscall.SIGKILL)
	})
}

func TestOutputOfAChildThatCrashedEndsWithAnError(t *testing.T) {
	asParent(t, func(p parentTask) {
		got, err := io.ReadAll(backpressure.NewReader(p.t, p.spawn(role("crash")).Stdout))
		p.wantSame(got, []byte("a fragment"))
		p.wantSignal(err, syscall.SIGKILL)

		asked := p.spawnReady(role("idle"))
		p.Must(asked.Signal(syscall.SIGTERM))
		p.wantStream(asked.Stdout, nil)
	})
}

func TestOutputEndsThoughItsChildLivesOn(t *testing.T) {
	err := onLoop(func(t *scheduler.Task) error {
		child, err := reactor.Spawn(t, role("mute"))
		if err == nil {
			_, err = child.Stdout.Next(t)
		}
		return err
	})
	if !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestDebugModeOverwritesAChildsBorrowedOutput(t *testing.T) {
	t.Setenv("ROTA_DEBUG", "on")
	asParent(t, func(p parentTask) {
		child := p.spawn(role("idle"))
		kept, err := child.Stdout.Next(p.t)
		p.Must(err)
		p.wantSame(kept, []byte("ready"))
		child.Stdout.Stop(p.t, nil)
		if string(kept) == "ready" {
			p.Error("the bytes are intact")
		}
	})
}

func TestAnotherGoroutineCannotAwaitAChildOrAFile(t *testing.T) {
	asParent(t, func(p parentTask) {
		child, path := p.spawn(role("cat")), filepath.Join(p.TempDir(), "f")
		file, err := reactor.CreateFile(p.t, path)
		p.Must(err)
		p.Must(p.t.Offload(func(context.Context) error {
			_, spawnErr := reactor.Spawn(p.t, role("cat"))
			_, nextErr := child.Stdout.Next(p.t)
			for i, err := range []error{
				spawnErr, nextErr, child.Stdin.Send(p.t, []byte("x")), child.Stdin.End(p.t, nil), child.Wait(p.t),
				file.Send(p.t, []byte("lost")), file.End(p.t, nil),
			} {
				if err == nil || !strings.Contains(err.Error(), "another goroutine") {
					p.Errorf("call %d: got %v, want advice", i, err)
				}
			}
			return nil
		}))
		p.Must(errors.Join(child.Stdin.End(p.t, nil), child.Wait(p.t)))
		if file.End(p.t, nil) == nil {
			p.Error("a file that lost a Send was completed")
		}
	})
}

func TestChildThatStopsReadingIsNotKilledForIt(t *testing.T) {
	asParent(t, func(p parentTask) {
		child := p.spawnReady(role("deaf"))
		p.wantErr(backpressure.Pipe(p.t, backpressure.FromSeq(slices.Chunk(payload(), 4096)), child.Stdin), syscall.EPIPE)
		p.Must(child.Signal(syscall.SIGTERM))
		p.wantSignal(child.Wait(p.t), syscall.SIGTERM)
	})
}

func TestStoppedOutputBreaksTheChildsPipe(t *testing.T) {
	asParent(t, func(p parentTask) {
		child := p.spawnReady(role("flood"))
		child.Stdout.Stop(p.t, nil)
		p.wantSignal(child.Wait(p.t), syscall.SIGPIPE)
	})
}

func TestExitKillsTheRestOfTheGroup(t *testing.T) {
	asParent(t, func(p parentTask) {
		cmd := role("desert")
		wantDead := p.watchFamily(cmd)
		p.Must(p.spawn(cmd).Wait(p.t))
		wantDead()
	})
}

func TestDaemonThatKeepsAPipeHoldsNothingUp(t *testing.T) {
	asParent(t, func(p parentTask) {
		leash, _ := p.osPipe()
		cmd := role("daemonize")
		cmd.ExtraFiles = []*os.File{leash}
		stdout, _, err := reactor.Output(p.t, cmd, 100)
		p.Must(err)
		p.wantSame(stdout, []byte("started"))

		cmd = role("daemonize")
		cmd.ExtraFiles, cmd.Stderr = []*os.File{leash}, io.Discard
		p.wantErr(p.spawn(cmd).Wait(p.t), exec.ErrWaitDelay)
	})
}

func TestOutputUpToItsLimit(t *testing.T) {
	const out, errs = 300_000, 200_000
	asParent(t, func(p parentTask) {
		stdout, stderr, err := reactor.Output(p.t, writer(out, errs, 2), out+errs)
		p.wantSame(stdout, numbered(out))
		p.wantSame(stderr, numbered(errs))
		p.wantSame(p.wantExit(err).Stderr, stderr)

		_, _, err = reactor.Output(p.t, writer(out, errs, 0), out+errs-1)
		p.wantErr(err, reactor.ErrOutputTooLarge)

		stdout, _, err = reactor.Output(p.t, role("flood"), 1000)
		p.wantErr(err, reactor.ErrOutputTooLarge)
		p.wantSignal(err, syscall.SIGKILL)
		p.wantSame(stdout, numbered(1000))

		_, _, err = reactor.Output(p.t, role("cat"), 0) // whose input is empty
		p.Must(err)
		_, _, err = reactor.Output(p.t, role("cat"), -1)
		wantMention(p, err, "limit", "-1")
	})
}

func TestOutputKeepsToTheMemoryBudget(t *testing.T) {
	asParent(t, func(p parentTask) {
		p.Must(backpressure.SetMemoryBudget(plenty))
		defer func() { p.Must(backpressure.SetMemoryBudget(0)) }()
		_, _, err := reactor.Output(p.t, role("flood"), 4*plenty)
		p.wantErr(err, backpressure.ErrMemoryBudget)
		if used, _ := backpressure.MemoryUse(); used != 0 {
			p.Fatalf("%d bytes are still counted", used)
		}
	})
}

func TestQuietChildrenUpToTheLimitLeaveThePoolFree(t *testing.T) {
	const many = 100 // more than the pool's 64
	defer reactor.LeaveRoomForChildren(many)()
	asParent(t, func(p parentTask) {
		var all []*reactor.Child
		var joins []func()
		for range many {
			child := p.spawn(role("cat"))
			all, joins = append(all, child), append(joins, p.beside(child.Wait), p.beside(func(t *scheduler.Task) error {
				_, err := io.ReadAll(backpressure.NewReader(t, child.Stdout))
				return err
			}))
		}
		_, err := reactor.Spawn(p.t, role("cat"))
		p.wantErr(err, scheduler.ErrQueueFull)
		_, err = scheduler.Offload(p.t, func(context.Context) (int, error) { return 0, nil })
		p.Must(err)
		for _, child := range all {
			p.Must(child.Stdin.End(p.t, nil))
		}
		for _, join := range joins {
			join()
		}
		p.Must(p.spawn(writer(0, 0, 0)).Wait(p.t))
	})
}
