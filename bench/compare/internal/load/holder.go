//go:build linux

package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/rota/rota/bench/compare/internal/proc"
)

const holderVariable = "COMPARE_HOLDER"

// Holder is an [IdleSet] in a process of its own, which has its own descriptors.
// The process is this program again, which must begin with [HoldIfAsked].
type Holder struct {
	cmd      *exec.Cmd
	commands *json.Encoder
	answers  *json.Decoder
}

// holderCommand asks a holder to grow to Size or, if that is 0, to count those that answer.
type holderCommand struct {
	IdleSet IdleSet
	Size    int
}

type outcome struct {
	Count int
	Error string
}

// StartHolder starts a process with room for so many descriptors. Cancelling
// ctx kills it; the caller must still call Close.
func StartHolder(ctx context.Context, files int) (*Holder, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := proc.WithFileLimit(files, []string{self})
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), holderVariable+"=1"), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start a client process: %w", err)
	}
	return &Holder{cmd, json.NewEncoder(in), json.NewDecoder(out)}, nil
}

// Hold makes the process grow an empty set to size.
func (h *Holder) Hold(idle IdleSet, size int) error {
	_, err := h.ask(holderCommand{idle, size})
	return err
}

// Answering is [IdleSet.Answering].
func (h *Holder) Answering() (int, error) { return h.ask(holderCommand{}) }

func (h *Holder) ask(o holderCommand) (int, error) {
	var got outcome
	err := h.commands.Encode(o)
	if err == nil {
		err = h.answers.Decode(&got)
	}
	if err == nil && got.Error != "" {
		err = errors.New(got.Error)
	}
	if err != nil {
		return 0, fmt.Errorf("client process %d: %w", h.cmd.Process.Pid, err)
	}
	return got.Count, nil
}

// Close ends the process, which resets its connections.
func (h *Holder) Close() {
	_ = h.cmd.Process.Kill()
	_ = h.cmd.Wait()
}

// HoldIfAsked does not return in a process that [StartHolder] started.
func HoldIfAsked() {
	if os.Getenv(holderVariable) != "" {
		serveCommands(os.Stdin, os.Stdout)
		os.Exit(0)
	}
}

func serveCommands(in io.Reader, out io.Writer) {
	var idle IdleSet
	for commands := json.NewDecoder(in); ; {
		var o holderCommand
		var done outcome
		if commands.Decode(&o) != nil {
			return
		}
		if o.Size == 0 {
			done.Count = idle.Answering()
		} else {
			idle = o.IdleSet
			if err := idle.GrowTo(context.Background(), o.Size); err != nil {
				done.Error = err.Error()
			}
		}
		if json.NewEncoder(out).Encode(done) != nil {
			return
		}
	}
}
