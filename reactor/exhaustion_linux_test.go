package reactor_test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestListenerRecoversWhenDescriptorsRunOut(t *testing.T) {
	if !alone(t) { // the limit is the whole process's
		return
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}); err != nil {
		t.Fatal(err)
	}
	onSockets(t, func(w *world) {
		ln := w.serve(anyPort, echo)
		served := w.Dial(ln.Addr())
		w.wantEcho(served)

		var hoard []*os.File
		for file, err := os.Open(os.DevNull); err == nil; file, err = os.Open(os.DevNull) {
			hoard = append(hoard, file)
		}
		w.Must(hoard[0].Close())
		waiting := w.Dial(ln.Addr()) // takes the last one
		w.AwaitLog("too many open files")

		turns := 0
		w.do(func() { w.loop.OnCheck(func() { turns++ }) })
		w.settle()
		w.do(func() {
			if turns > 50 {
				w.Errorf("the loop turned %d times instead of backing off", turns)
			}
		})
		w.wantEcho(served)

		for _, file := range hoard[1:] {
			w.Must(file.Close())
		}
		w.wantEcho(waiting)
		if n := strings.Count(w.Logged(), "cannot accept"); n != 1 {
			w.Errorf("the failure was logged %d times", n)
		}
	})
}
