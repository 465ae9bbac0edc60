package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/rota/rota/internal/rig"
)

// browser is headless Chromium, driven through its DevTools pipes.
type browser struct {
	*rig.Rig
	commands *os.File
	replies  *bufio.Reader
	calls    int
}

func startBrowser(r *rig.Rig, chromium string) *browser {
	theirInput, commands, err := os.Pipe()
	r.Must(err)
	defer theirInput.Close()
	replies, theirOutput, err := os.Pipe()
	r.Must(err)
	defer theirOutput.Close()
	r.Must(replies.SetReadDeadline(time.Now().Add(rig.Patience)))

	cmd := exec.Command(chromium, "--remote-debugging-pipe", "--user-data-dir="+r.TempDir(), "--window-size=720,620",
		"--headless", "--no-first-run", "--disable-sync", "--disable-gpu", "--disable-quic",
		"--disable-component-update", "--disable-background-networking")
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
	return &browser{Rig: r, commands: commands, replies: bufio.NewReader(replies)}
}

// result has the fields of every reply that is used.
type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value string }
	ExceptionDetails    json.RawMessage
}

// call sends a command, whose params are the members of a JSON object.
func (b *browser) call(session, method, params string) result {
	b.Helper()
	b.calls++
	_, err := fmt.Fprintf(b.commands, `{"id":%d,"sessionId":%q,"method":%q,"params":{%s}}`+"\x00", b.calls, session, method, params)
	b.Must(err)
	for {
		message, err := b.replies.ReadBytes(0)
		b.Must(err)
		var reply struct {
			ID     int
			Result result
			Error  json.RawMessage
		}
		if b.Must(json.Unmarshal(message[:len(message)-1], &reply)); reply.ID != b.calls {
			continue
		}
		if reply.Error != nil || reply.Result.ExceptionDetails != nil {
			b.Fatalf("%s: %s", method, message)
		}
		return reply.Result
	}
}

type window struct {
	*browser
	session string
}

func (b *browser) open(url string) window {
	b.Helper()
	target := b.call("", "Target.createTarget", `"url":"about:blank","newWindow":true`).TargetID
	w := window{b, b.call("", "Target.attachToTarget", fmt.Sprintf(`"targetId":%q,"flatten":true`, target)).SessionID}
	b.call(w.session, "Page.navigate", fmt.Sprintf(`"url":%q`, url))
	return w
}

func (w window) evaluate(script string) string {
	w.Helper()
	return w.call(w.session, "Runtime.evaluate", fmt.Sprintf(`"expression":%q`, script)).Result.Value
}

// awaitText waits until the elements that match selector have this text, joined by "|".
func (w window) awaitText(selector, want string) {
	w.Helper()
	script := fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join("|")`, selector)
	w.Eventually(selector+" shows "+want, func() bool { return w.evaluate(script) == want })
}

// enter types text where the focus is, and presses Enter.
func (w window) enter(text string) {
	w.Helper()
	w.call(w.session, "Input.insertText", fmt.Sprintf(`"text":%q`, text))
	w.call(w.session, "Input.dispatchKeyEvent", `"type":"keyDown","key":"Enter","text":"\r"`)
}

// saveScreenshot writes a PNG to the file that ROTA_SCREENSHOT names, if it is set.
func (w window) saveScreenshot() {
	if path := os.Getenv("ROTA_SCREENSHOT"); path != "" {
		w.Must(os.WriteFile(path, w.call(w.session, "Page.captureScreenshot", "").Data, 0o600))
	}
}
