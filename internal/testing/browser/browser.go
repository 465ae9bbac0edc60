// Package browser lets tests use pages in headless Chromium.
package browser

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// Browser is headless Chromium, driven through its DevTools pipes.
type Browser struct {
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader // of replies
	calls    int
	windows  map[string]*Window // by session
}

// Start runs Chromium until the test ends. Without it the test is skipped, as by [rig.Program].
func Start(t *testing.T, flags ...string) *Browser {
	t.Helper()
	chromium, r := rig.Program(t, "chromium"), &rig.Rig{T: t}
	theirInput, commands, err := os.Pipe()
	r.Must(err)
	defer theirInput.Close()
	replies, theirOutput, err := os.Pipe()
	r.Must(err)
	defer theirOutput.Close()

	cmd := exec.Command(chromium, "--remote-debugging-pipe", "--user-data-dir="+r.TempDir(), "--window-size=720,620",
		"--headless", "--no-first-run", "--disable-sync", "--disable-gpu", "--disable-quic", "--hide-scrollbars",
		"--disable-component-update", "--disable-background-networking")
	cmd.Args = append(cmd.Args, flags...)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.ExtraFiles = []*os.File{theirInput, theirOutput}
	// Wait then waits for its children too, which would still be writing to the profile.
	cmd.Stderr, cmd.WaitDelay = io.Discard, 10*time.Second
	r.Must(cmd.Start())
	r.Cleanup(func() {
		defer replies.Close()
		defer time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()
		commands.Close() // which tells it to exit
		_ = cmd.Wait()   // how it exits is not under test
	})
	return &Browser{commands: commands, replies: replies, reader: bufio.NewReader(replies), windows: map[string]*Window{}}
}

// result has the fields of every reply that is used.
type result struct {
	TargetID, SessionID string
	WindowID            int
	Data                []byte
	Result              struct{ Value string }
	ExceptionDetails    json.RawMessage
}

// call sends a command, whose params are the members of a JSON object. Events that come before the reply go to their windows.
func (b *Browser) call(r *rig.Rig, session, method, params string) result {
	r.Helper()
	b.calls++
	r.Must(b.replies.SetReadDeadline(time.Now().Add(rig.Patience)))
	_, err := fmt.Fprintf(b.commands, `{"id":%d,"sessionId":%q,"method":%q,"params":{%s}}`+"\x00", b.calls, session, method, params)
	r.Must(err)
	for {
		message, err := b.reader.ReadBytes(0)
		r.Must(err)
		var reply struct {
			ID                int
			SessionID, Method string
			Result            result
			Params, Error     json.RawMessage
		}
		r.Must(json.Unmarshal(message[:len(message)-1], &reply))
		if reply.ID != b.calls {
			if w := b.windows[reply.SessionID]; w != nil {
				w.note(reply.Method, reply.Params)
			}
			continue
		}
		if reply.Error != nil || reply.Result.ExceptionDetails != nil {
			r.Fatalf("%s: %s", method, message)
		}
		return reply.Result
	}
}

// quote makes a string for JSON or JavaScript, which do not know all of Go's escapes.
func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return quoted
}
