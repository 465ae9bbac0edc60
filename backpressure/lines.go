package backpressure

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// ErrLineTooLong means that a line passed the limit given to [Lines].
var ErrLineTooLong = errors.New("the line is too long")

// Lines returns the lines of from, without their "\n" or "\r\n". The last needs no
// ending, but one that an error cut short is never returned. A line of more than
// limit bytes gives [ErrLineTooLong], with its number.
func Lines(from Source[[]byte], limit int) Source[string] { return &lines{from: from, limit: limit} }

type lines struct {
	from   Source[[]byte]
	limit  int
	number int    // of the last line
	unread []byte // borrowed from the source
	begun  []byte // the line's bytes before unread
	memory memAccount
	end    error
}

func (l *lines) Next(t *scheduler.Task) (string, error) {
	if err := mayAwait(t); err != nil {
		return "", err
	}
	for l.end == nil {
		text, rest, whole := bytes.Cut(l.unread, []byte("\n"))
		l.unread = rest
		if len(l.begun)+len(text)-len("\r") > l.limit {
			return "", l.tooLong()
		}
		if whole {
			return l.finish(text)
		}
		l.begun = append(l.begun, text...)
		l.memory.set(t, cap(l.begun))
		l.memory.account.Moved(len(text))
		l.memory.partial = true
		data, err := l.from.Next(t)
		l.memory.partial = false
		switch {
		case err == nil:
			l.unread = data
		case !isEnd(err):
			return "", err
		case len(l.begun) > 0:
			l.end = err
			return l.finish(nil)
		default:
			l.end = err
		}
	}
	return "", l.end
}

func (l *lines) finish(text []byte) (string, error) {
	if len(l.begun) > 0 {
		text, l.begun = append(l.begun, text...), nil
		l.memory.account.Release()
	}
	text = bytes.TrimSuffix(text, []byte("\r"))
	if len(text) > l.limit {
		return "", l.tooLong()
	}
	l.number++
	return string(text), nil
}

func (l *lines) tooLong() error {
	l.end = fmt.Errorf("line %d: %w: the limit is %d bytes", l.number+1, ErrLineTooLong, l.limit)
	return l.end
}

func (l *lines) Stop(t *scheduler.Task, cause error) {
	// It awaits only if its source does, so a callback may stop it.
	if t != nil && !tasks.Core(t.Loop()).OnLoop() && mayAwait(t) != nil {
		return
	}
	l.memory.release()
	l.from.Stop(t, cause)
}
