//go:build unix

package subprocess

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
)

const (
	// channelVariable names the descriptors that the child reads and writes.
	channelVariable = "ROTA_PARENT_CHANNEL"
	channelFormat   = "%d,%d"
	firstExtraFile  = 3
)

func (p *Pipes) connectChannel(cmd *exec.Cmd) (err error) {
	var reads, writes *os.File
	if p.ToChild, reads, err = p.input(); err != nil {
		return err
	}
	if p.FromChild, writes, err = p.output(); err != nil {
		return err
	}
	fd := firstExtraFile + len(cmd.ExtraFiles)
	cmd.ExtraFiles = append(slices.Clip(cmd.ExtraFiles), reads, writes)
	cmd.Env = append(cmd.Environ(), channelVariable+"="+fmt.Sprintf(channelFormat, fd, fd+1))
	return nil
}

type descriptors struct{ reads, writes int }

var inherited atomic.Pointer[descriptors]

// The channel is hidden before main runs, which may start processes without ever asking for it.
func init() {
	text, found := os.LookupEnv(channelVariable)
	if !found {
		return
	}
	os.Unsetenv(channelVariable)
	var d descriptors
	// A program in between may have passed on the variable and closed the pipes.
	if _, err := fmt.Sscanf(text, channelFormat, &d.reads, &d.writes); err == nil && isPipe(d.reads) && isPipe(d.writes) {
		syscall.CloseOnExec(d.reads)
		syscall.CloseOnExec(d.writes)
		inherited.Store(&d)
	}
}

func isPipe(fd int) bool {
	var stat syscall.Stat_t
	return syscall.Fstat(fd, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFIFO
}

// TakeChannel returns the child's ends of the channel, once. Otherwise they are nil.
func TakeChannel() (fromParent, toParent *os.File) {
	d := inherited.Swap(nil)
	if d == nil {
		return nil, nil
	}
	return interruptible(d.reads), interruptible(d.writes)
}

// interruptible returns a file whose Close ends its reads and writes.
func interruptible(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true) // if fd was closed, its first use says so
	return os.NewFile(uintptr(fd), "parent")
}
