// Package subprocess runs a command with pipes, and leaves nothing behind when
// it exits. Its calls block, so a loop makes them on goroutines.
//
// All cleaning up follows from the exit: the rest of the process group is killed,
// and every pipe is closed. So to release a process, kill it.
package subprocess

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

// waitDelay bounds the copying that os/exec does after an exit, unless the command has its own bound.
const waitDelay = time.Second

// starting keeps a burst of forks, which each hold a processor until the exec, from taking the loops'.
var starting sync.Mutex

// Process is a running command.
type Process struct {
	Pipes

	cmd        *exec.Cmd
	leadsGroup bool

	mu    sync.Mutex
	swept bool // the group's number may be another's by now
}

// Run starts cmd unless ctx has ended, calls started exactly once, and returns
// what cmd.Wait does. It holds a thread meanwhile.
func Run(ctx context.Context, cmd *exec.Cmd, wiring Wiring, started func(*Process, error)) error {
	// Linux sends the parent-death signal when the forking thread ends, and Go
	// would end this one if some other goroutine locked it and returned.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	p := &Process{cmd: cmd}
	if err := p.start(ctx, wiring); err != nil {
		p.release()
		started(nil, err)
		return err
	}
	started(p, nil)
	return p.wait()
}

func (p *Process) start(ctx context.Context, wiring Wiring) error {
	starting.Lock()
	defer starting.Unlock()
	defer p.closeChildEnds()
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.connect(p.cmd, wiring); err != nil {
		return err
	}
	p.leadsGroup = confine(p.cmd)
	p.cmd.WaitDelay = cmp.Or(p.cmd.WaitDelay, waitDelay)
	return p.cmd.Start()
}

func (p *Process) wait() error {
	finish := sync.OnceFunc(func() {
		p.sweep()
		p.release()
	})
	defer finish()
	if awaitZombie(p.PID()) {
		finish() // while the zombie still reserves the group's number
	}
	return p.cmd.Wait()
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends sig to the process alone. It does not block.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Kill ends the process and its group. It does not block.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killGroup()
	_ = p.cmd.Process.Kill() // it has exited already, or only it can decide to
}

func (p *Process) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killGroup()
	p.swept = true
}

func (p *Process) killGroup() {
	if p.leadsGroup && !p.swept {
		killGroup(p.PID())
	}
}
