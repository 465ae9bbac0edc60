package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/testing/rig"
)

const terminalColumns = 50

// terminal is the user's side of a pseudo-terminal on which a command runs.
type terminal struct {
	*process
	keyboard io.Writer
	screen   *bufio.Reader
}

// startOnTerminal runs rota bench with the shell's redirections, which may name the terminal as /dev/tty.
func startOnTerminal(t *testing.T, redirections string, args ...string) terminal {
	t.Helper()
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { user.Close() })
	must(t, unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	must(t, unix.IoctlSetWinsize(int(user.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: terminalColumns}))
	number, err := unix.IoctlGetUint32(int(user.Fd()), unix.TIOCGPTN)
	must(t, err)
	device, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer device.Close()

	cmd := exec.Command("sh", append([]string{"-c", `exec "$0" bench -c 2 -t 1 "$@" ` + redirections, rig.Self(t)}, args...)...)
	cmd.Env, cmd.Stdin, cmd.SysProcAttr = []string{asMain + "=1"}, device, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return terminal{&process{rig.Start(t, cmd), t}, user, bufio.NewReader(user)}
}

// awaitProgress returns the first line to be drawn that has this text.
func (term terminal) awaitProgress(text string) string {
	term.t.Helper()
	line, err := term.findProgress(text)
	must(term.t, err)
	return line
}

// findProgress is awaitProgress for a line that may never come.
func (term terminal) findProgress(text string) (string, error) {
	for {
		line, err := term.screen.ReadString('\r')
		if err != nil || strings.Contains(line, text) {
			return strings.TrimSuffix(line, "\r"), err
		}
	}
}

// interrupt presses Ctrl-C, and returns the lines that the terminal then shows.
func (term terminal) interrupt() string {
	term.t.Helper()
	send(term.t, term.keyboard, "\x03")
	written, _ := io.ReadAll(term.screen) // a terminal that has been closed reads as an error
	var shown strings.Builder
	for line := range strings.SplitSeq(string(written), "\n") {
		var cells []rune
		for stroke := range strings.SplitSeq(line, "\r") {
			cells = append([]rune(stroke), cells[min(len(cells), utf8.RuneCountInString(stroke)):]...)
		}
		shown.WriteString(strings.TrimRight(string(cells), " ") + "\n")
	}
	return shown.String()
}

func TestBenchShowsProgressOnATerminalAndItsResultAfterCtrlC(t *testing.T) {
	url := serve(t, answerOK)
	term := startOnTerminal(t, ">/dev/tty 2>&1", "-d", "1m", "--rate", "100", url)
	if line := term.awaitProgress("of 100/s"); utf8.RuneCountInString(line) >= terminalColumns {
		t.Errorf("%q would wrap", line)
	}
	shown := term.interrupt()
	term.wantExit(0)
	wantPhrases(t, shown, "successful requests/s", "The run was interrupted")
	if !strings.HasPrefix(shown, "GET "+url) || strings.Contains(shown, "of 100/s  p99") {
		t.Errorf("progress was left on the screen:\n%s", shown)
	}
}

func TestBenchKeepsProgressOutOfItsJSONAndFailsThresholdsAfterCtrlC(t *testing.T) {
	term := startOnTerminal(t, "2>/dev/tty", "-d", "1m", "--rate", "100", "--json", "--max-p99", "1h", serve(t, answerOK))
	for strings.Contains(term.awaitProgress("of 100/s"), "p99 -") {
		t.Log("no success yet")
	}
	wantPhrases(t, term.interrupt(), "threshold missed: the run was interrupted")
	term.wantExit(missedStatus)
	if result := parseResult(t, term.Output()); !result.Interrupted || result.Counts.Successes == 0 {
		t.Errorf("got %+v", result)
	}
}

func TestBenchListsASweepsStepsOnATerminalAndKeepsThemAfterCtrlC(t *testing.T) {
	// A busy machine can stall the generator at the first step's end. That step then does not hold, and the sweep is over.
	for range 10 {
		term := startOnTerminal(t, "2>/dev/tty", "--sweep", "5s", "--rate", "50", "-d", "300ms", "--json", serve(t, answerOK))
		if _, err := term.findProgress("50/s held"); err != nil {
			continue
		}
		term.interrupt()
		if result := parseResult(t, term.Output()); !result.Interrupted || result.Sweep.HighestRate < 50 {
			t.Errorf("got %+v", result)
		}
		return
	}
	t.Error("no sweep listed its first step as held")
}

func TestBenchReadsItsBodyFromStandardInput(t *testing.T) {
	bodies := make(chan string, 1)
	term := startOnTerminal(t, "", "-n", "1", "-D", "-", serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the comparison
		bodies <- string(body)
	}))
	send(t, term.keyboard, "typed\n\x04")
	term.wantExit(0)
	wantPhrases(t, rig.Receive(t, bodies), "typed")
}

func TestCtrlCEndsTheWaitForABody(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, unix.Mkfifo("pipe", 0o600))
	p := startBench(t, "-D", "pipe", serve(t, answerOK))
	writer, err := os.OpenFile("pipe", os.O_WRONLY, 0) // returns once the command has opened its end
	must(t, err)
	defer writer.Close()
	p.Signal(os.Interrupt)
	p.wantExit(1, "--body-file: interrupt")
}
