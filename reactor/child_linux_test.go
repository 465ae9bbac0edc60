package reactor_test

import (
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"testing"

	"github.com/rota/rota/reactor"
)

// lastWords kills a process in the role of a parent, and returns what its child wrote afterwards.
func (w *world) lastWords(parentRole string) string {
	reads, writes := w.osPipe()
	parent := role(parentRole)
	parent.Stdout = writes
	w.Must(parent.Start())
	writes.Close()
	_, err := io.ReadFull(reads, make([]byte, len("ready")))
	w.Must(parent.Process.Kill())
	w.wantSignal(parent.Wait(), syscall.SIGKILL)
	w.Must(err)
	words, err := io.ReadAll(reads)
	w.Must(err)
	return string(words)
}

func TestKilledParentTakesItsChildAlong(t *testing.T) {
	onSockets(t, func(w *world) {
		if words := w.lastWords("spawner"); words != "" {
			w.Fatalf("the child lived to say %q", words)
		}
	})
}

func TestChildThatSurvivesItsParentGetsEOF(t *testing.T) {
	onSockets(t, func(w *world) {
		if words := w.lastWords("forker"); words != "EOF" {
			w.Fatalf("the child received %q, want EOF", words)
		}
	})
}

func TestChildSurvivesTheEndOfOtherThreads(t *testing.T) {
	asParent(t, func(p parentTask) {
		child := p.spawnReady(role("idle"))
		// Each of these takes an idle thread with it.
		var locked, ended sync.WaitGroup
		locked.Add(300)
		for range 300 {
			ended.Go(func() {
				runtime.LockOSThread()
				locked.Done()
				locked.Wait()
			})
		}
		ended.Wait()
		p.Must(p.t.Sleep(brief))
		p.Must(child.Signal(syscall.SIGTERM))
		p.wantSignal(child.Wait(p.t), syscall.SIGTERM)
	})
}

func TestChildrenLeaveNoDescriptor(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or a finalizer could hide a leak
	asParent(t, func(p parentTask) {
		before := len(descriptors(p.Rig))
		p.Must(p.spawn(writer(10, 10, 0)).Wait(p.t)) // with no stream read or ended

		child, channel := fork[int, int](p, role("square"))
		channel.Stop(p.t, errGaveUp)
		p.wantErr(child.Wait(p.t), errGaveUp)

		cmd := role("cat")
		cmd.Path = p.TempDir() + "/absent"
		_, _, err := reactor.Fork[int, int](p.t, cmd)
		p.wantErr(err, os.ErrNotExist)
		if after := len(descriptors(p.Rig)); after > before {
			p.Fatalf("%d descriptors were open before, and %d after", before, after)
		}
	})
}
