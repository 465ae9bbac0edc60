// Package redistest runs a real Redis server for one test.
package redistest

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// lifetime ends a server that a hung test has left, and is long enough for the tests at full size.
const lifetime = 30 * time.Minute

// Server listens on a Unix socket of its own, so that a restart cannot find its address taken. It is killed when the test ends.
type Server struct {
	// URL leads to it, and Socket is the path in that.
	URL, Socket string
	// Process is the one that runs now.
	Process *rig.Process

	t       testing.TB
	program string
	args    []string
}

// Start runs redis-server, or the program that ROTA_TEST_REDIS names, with these further options. The test is skipped without it.
func Start(t testing.TB, options ...string) *Server {
	t.Helper()
	s := &Server{t: t, program: rig.Program(t, cmp.Or(os.Getenv("ROTA_TEST_REDIS"), "redis-server"))}
	dir, err := os.MkdirTemp("", "redis") // the path of t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s.Socket = filepath.Join(dir, "socket")
	s.URL = "unix://" + s.Socket
	s.args = append([]string{"--port", "0", "--unixsocket", s.Socket, "--dir", dir, "--save", ""}, options...)
	s.Restart()
	return s
}

// Kill ends the server at once.
func (s *Server) Kill() {
	s.t.Helper()
	s.Process.Signal(os.Kill)
	s.Process.ExitCode()
}

// Restart runs the server again after Kill, with whatever data it has saved, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Process = rig.StartFor(s.t, exec.Command(s.program, s.args...), lifetime)
	for deadline := time.Now().Add(rig.Patience); !s.ready(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("%s never answered", s.program)
		}
	}
}

func (s *Server) ready() bool {
	conn, err := net.Dial("unix", s.Socket)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(rig.Patience))
	_, _ = io.WriteString(conn, "PING\r\n") // the read fails too
	reply, err := bufio.NewReader(conn).ReadString('\n')
	return err == nil && !strings.HasPrefix(reply, "-LOADING")
}
