package reactor_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/rota/rota/internal/rig"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
)

// onEpoll is onSockets for what only that driver does.
func onEpoll(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.Real(t, func(r *rig.Rig) {
		if r.Driver == "epoll" {
			test(r)
		}
	})
}

func countRings(r *rig.Rig) (n int) {
	for _, fd := range descriptors(r) {
		if target, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); strings.Contains(target, "io_uring") {
			n++
		}
	}
	return n
}

func TestRingCanBeTurnedOff(t *testing.T) {
	onEpoll(t, func(r *rig.Rig) {
		rings := func(text string) int {
			r.Setenv("ROTA_IO_URING", text)
			w := start(r, reactor.Config{})
			defer w.stop()
			_, clients := w.crowd(3, echo)
			w.together(clients, func(_ int, client rig.Client) { w.send(client, "ping") })
			for _, client := range clients {
				w.wantBytes(client, []byte("ping"))
			}
			return countRings(r)
		}
		if rings("") == 0 {
			r.Skip("this system gives no io_uring")
		}
		for text, want := range map[string]int{"off": 0, " OFF ": 0, "0": 0, "no": 0, "False": 0, "On": 1, "1": 1} {
			if got := rings(text); got != want {
				r.Errorf("with %q the loop has %d rings, want %d", text, got, want)
			}
		}
	})
}

func TestUnknownRingSettingIsNamed(t *testing.T) {
	t.Setenv("ROTA_IO_URING", "maybe")
	if _, err := reactor.New(reactor.Config{}); err == nil || !strings.Contains(err.Error(), `ROTA_IO_URING is "maybe"`) {
		t.Errorf("got the error %v", err)
	}
}

func TestConnectionDetachedByAnotherOfItsTurnTakesItsInputAlong(t *testing.T) {
	onEpoll(t, func(r *rig.Rig) {
		w, detached := start(r, reactor.Config{}), make(chan seam.Detached, 1)
		_, clients, lost := w.rivals(func(other *reactor.Conn) {
			seam.Open(w.loop).Detach(other, func(d seam.Detached) { detached <- d })
		})
		w.together(clients, func(_ int, client rig.Client) { w.send(client, "request") })
		w.Must(clients[rig.Receive(w, lost)].CloseWrite())
		d := rig.Receive(w, detached)
		socket := os.NewFile(uintptr(d.FD), "detached")
		defer socket.Close()
		rest, err := io.ReadAll(socket)
		if got := string(d.Unread) + string(rest); got != "request" || err != nil {
			w.Errorf("its next owner reads %q, %v", got, err)
		}
	})
}
