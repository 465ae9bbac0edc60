package moves

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// steps are those of one move, each with the process that takes it. "acknowledged" is just before the receiver
// uses the connection, and "answered" just before the sender acts on that ack.
var steps = []string{
	"old saving", "old sending", "old sent", "primary received", "primary acknowledged", "old answered",
	"primary sending", "primary sent", "new received", "new acknowledged", "new written", "primary answered",
}

func (s *site) resume() { s.Must(os.WriteFile(s.path("resume"), nil, 0o600)) }

// Each worker that restores the connection writes to it at once. If two did so from one state, they would use one key and
// sequence number, and the client, which checks every record, would refuse the second. So it must see nothing but a cut.
func TestKillingAnyProcessAtAnyStepNeverReusesANonce(t *testing.T) {
	t.Parallel()
	for at, step := range steps {
		for _, victim := range []string{"old", "primary", "new"} {
			t.Run(victim+" dies at "+step, func(t *testing.T) {
				t.Parallel()
				s := start(t, Settings{Workers: 2, Greet: true, PauseAt: step})
				defer s.resume()
				c := s.connect(secureTCP)
				pidOf := func(text string) int {
					pid, err := strconv.Atoi(text)
					s.Must(err)
					return pid
				}
				// A handle, unlike a PID, cannot come to mean another process once the old worker has exited.
				processes := map[string]*os.Process{"primary": s.primary.Cmd.Process}
				processes["old"], _ = os.FindProcess(c.ask("echo").pid) // it never fails on Linux
				s.deploy()
				s.primary.Signal(syscall.SIGHUP)
				newPID := pidOf(s.primary.AwaitLogs(`"a worker is serving" worker=\d+ pid=(\d+)`, 3)[2][1])
				if paused := pidOf(s.primary.AwaitLog(`pausing (\d+)\n`)[1]); strings.HasPrefix(step, "new") {
					newPID = paused
				}
				processes["new"], _ = os.FindProcess(newPID)
				time.Sleep(100 * time.Millisecond) // for the others to go as far as they can, and the primary to try to take it back
				if err := processes[victim].Kill(); !errors.Is(err, os.ErrProcessDone) {
					s.Must(err)
				}
				s.resume()

				// The old worker is not needed once it has sent, nor a new one until it has read.
				mustLive := victim == "old" && at >= slices.Index(steps, "old sent") ||
					victim == "new" && (at <= slices.Index(steps, "old sending") || step == "primary sending" || step == "primary received")
				if lives := c.readEveryRecord(); mustLive && !lives {
					t.Error("the connection was lost")
				}
			})
		}
	}
}

// readEveryRecord asks one question, hangs up if that is answered, and reads until no process holds the socket.
func (c *client) readEveryRecord() (answered bool) {
	_, _ = c.Write(c.frame("echo last")) // it may have been cut
	for moves := 0; ; {
		text, err := c.receive()
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET):
			return answered
		case err != nil:
			c.site.Fatal(err)
		case strings.HasPrefix(text, "restored"):
			moves++
			equal(c.site, "the greeting", text, fmt.Sprint("restored ", moves))
		default:
			_, err = c.parse(text)
			c.site.Must(err)
			answered = true
			_ = c.Conn.(interface{ CloseWrite() error }).CloseWrite() // as above
		}
	}
}
