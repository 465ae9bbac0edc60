package websocket_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/rig"
)

// sendUntilClosed sends 100 messages a second, and acts on the Close frame as late as a client 50 ms away would seem to.
func sendUntilClosed(c *client) (sent int, err error) {
	seen := make(chan error, 1)
	go func() {
		_, err := ws.ReadFrame(c.in) //nolint:staticcheck // the peer is the test's own
		time.Sleep(100 * time.Millisecond)
		seen <- err
	}()
	for ticks := time.Tick(10 * time.Millisecond); ; sent++ {
		select {
		case <-ticks:
			_, _ = c.Write([]byte(text("reading"))) // the count shows a loss
		case err := <-seen:
			_, _ = c.Write([]byte(answer))
			c.Close()
			return sent, err
		}
	}
}

func TestReloadHandlesEachMessageSentBeforeTheClientSawTheClose(t *testing.T) {
	s := &site{Rig: &rig.Rig{T: t}}
	folder, err := os.MkdirTemp("", "rota") // a test's own has too long a name for a socket
	s.Must(err)
	defer os.RemoveAll(folder)
	cmd, socket := exec.Command(rig.Self(t)), filepath.Join(folder, "control")
	cmd.Env = []string{controlVariable + "=" + socket}
	primary := rig.Start(t, cmd)
	s.addr, err = net.ResolveTCPAddr("tcp", primary.AwaitLog(`primary is at (\S+)\n`)[1])
	s.Must(err)

	var clients sync.WaitGroup
	var sent sync.Map
	for range 8 {
		c := s.open()
		clients.Go(func() {
			n, err := sendUntilClosed(c)
			sent.Store(c.LocalAddr().String(), fmt.Sprint(n, ", then ", err))
		})
	}
	_, err = controlsock.Ask[cluster.Status](t.Context(), socket, controlsock.Request{Command: controlsock.Reload})
	s.Must(err)
	clients.Wait()
	for address, want := range sent.Range {
		equal(s, "the messages handled", primary.AwaitLog(fmt.Sprint(address, ` sent (.*)\n`))[1], fmt.Sprint(want))
	}
	primary.Signal(syscall.SIGTERM)
	equal(s, "the exit code", primary.ExitCode(), 0)
}
