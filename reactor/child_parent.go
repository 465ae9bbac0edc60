package reactor

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/rota/rota/reactor/internal/subprocess"
)

// ErrNoParent means that [Parent] had no channel to return.
var ErrNoParent = errors.New("no channel to a parent: reactor.Fork did not start this process, or reactor.Parent was already called")

// ParentChannel is a child's end of the channel that [Fork] made. It needs no loop:
// its methods are safe from any goroutine, and block, so a task must offload them.
type ParentChannel[In, Out any] struct {
	from, to *os.File

	receiving sync.Mutex
	lines     *bufio.Scanner
	end       error
}

// Parent returns the channel to the process that started this one with [Fork], once.
// Otherwise the error is [ErrNoParent]. It is safe from any goroutine, and does not block.
// The processes that this one starts never inherit the channel.
func Parent[In, Out any]() (*ParentChannel[In, Out], error) {
	from, to := subprocess.TakeChannel()
	if from == nil {
		return nil, ErrNoParent
	}
	lines := bufio.NewScanner(from)
	lines.Buffer(make([]byte, childReadSize), maxMessage+len("\n"))
	return &ParentChannel[In, Out]{from: from, to: to, lines: lines}, nil
}

// Next blocks until there is a message. It returns [io.EOF] after the last of a parent
// that has ended its side or exited. Bad messages are as for [ChildChannel.Next].
func (p *ParentChannel[In, Out]) Next() (none In, err error) {
	p.receiving.Lock()
	defer p.receiving.Unlock()
	// After a failure, the scanner would still yield the part of a line that it has.
	if p.end == nil && p.lines.Scan() && p.lines.Err() == nil {
		return decodeMessage[In](p.lines.Bytes())
	}
	p.end = cmp.Or(p.lines.Err(), io.EOF)
	if errors.Is(p.end, bufio.ErrTooLong) {
		p.end = ErrMessageTooLarge
	}
	return none, p.end
}

// Send blocks until the kernel has taken all of message. It fails as [ChildChannel.Send] does.
func (p *ParentChannel[In, Out]) Send(message Out) error {
	line, err := encodeMessage(message)
	if err == nil {
		_, err = p.to.Write(line) // a file lets one Write finish before the next begins
	}
	return err
}

// Close gives the parent [io.EOF], as exiting does. A blocked Next or Send returns [os.ErrClosed].
func (p *ParentChannel[In, Out]) Close() error { return errors.Join(p.from.Close(), p.to.Close()) }
