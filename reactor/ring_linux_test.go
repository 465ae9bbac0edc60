package reactor_test

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

// alone reports whether t has a process to itself. If not, it runs t in one.
func alone(t *testing.T) bool {
	t.Helper()
	const inChild = "ROTA_TEST_ALONE"
	if os.Getenv(inChild) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	child.Env = append(os.Environ(), inChild+"=1", "GORACE=atexit_sleep_ms=0")
	switch output, err := child.CombinedOutput(); {
	case err == nil && strings.Contains(string(output), "SKIP: "+t.Name()+" "):
		t.Skipf("%s", output)
	case err != nil || !strings.Contains(string(output), "PASS: "+t.Name()):
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// forbid makes a system call fail for the rest of this process's life.
func forbid(t *testing.T, call uint32) {
	t.Helper()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // the first call lets only its own thread make the second
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		t.Skip("this system has no seccomp filters:", errno)
	}
}

func (w *world) wantBatchesEchoed(rounds int) {
	w.Helper()
	_, clients := w.crowd(driver.Batch+5, echo)
	for round := range rounds {
		part := func(i int) []byte { return payload()[round+i<<10:][:100] }
		w.together(clients, func(i int, client rig.Client) { w.send(client, string(part(i))) })
		for i, client := range clients {
			w.wantBytes(client, part(i))
		}
	}
}

func TestLoopServesWhenItsRingIsRefused(t *testing.T) {
	for name, call := range map[string]uint32{"setup": unix.SYS_IO_URING_SETUP, "enter": unix.SYS_IO_URING_ENTER} {
		t.Run(name, func(t *testing.T) {
			if alone(t) {
				forbid(t, call)
				onEpoll(t, func(r *rig.Rig) { start(r, reactor.Config{}).wantBatchesEchoed(3) })
			}
		})
	}
}

func TestSignalsDoNotDisturbBatches(t *testing.T) {
	onEpoll(t, func(r *rig.Rig) {
		w := start(r, reactor.Config{})
		stopped := make(chan struct{})
		r.Cleanup(func() { <-stopped })
		go func() {
			defer close(stopped)
			for r.Context().Err() == nil {
				threads, _ := os.ReadDir("/proc/self/task")
				for _, thread := range threads {
					id, _ := strconv.Atoi(thread.Name())
					_ = unix.Tgkill(os.Getpid(), id, unix.SIGURG) // the runtime takes it for its own; the thread may have gone
				}
			}
		}()
		w.wantBatchesEchoed(50)
	})
}

func TestChildProcessDoesNotInheritTheRing(t *testing.T) {
	onEpoll(t, func(r *rig.Rig) {
		if start(r, reactor.Config{}); countRings(r) == 0 {
			r.Skip("this system gives no io_uring")
		}
		open, err := exec.CommandContext(r.Context(), "ls", "-l", "/proc/self/fd/").Output()
		if r.Must(err); strings.Contains(string(open), "io_uring") {
			r.Errorf("the child has:\n%s", open)
		}
	})
}
