//go:build linux

package load

import (
	"bytes"
	"fmt"
	"io"
	"time"
)

// team is the connections of one job.
type team struct {
	job      Job
	askers   []*asker
	requests []byte
	pattern  *pattern
	buffer   []byte
	pacer    *pacer // Nil in a closed loop.

	// Of the current run.
	sent, answered int64 // Batches.
	stopping       bool
	latency        histogram
}

func newTeam(job Job, reply []byte) *team {
	return &team{
		job:      job,
		requests: bytes.Repeat(request(job.Path), job.Depth),
		pattern:  newPattern(reply, job.Depth),
		buffer:   make([]byte, len(reply)*job.Depth+1), // The extra byte reveals an overlong reply.
	}
}

func (t *team) start() error {
	t.sent, t.answered, t.stopping, t.latency = 0, 0, false, histogram{}
	if t.pacer != nil {
		t.pacer.due = time.Now()
		return t.pacer.sendDue()
	}
	for _, a := range t.askers {
		if err := a.send(); err != nil {
			return err
		}
	}
	return nil
}

// asker is a connection that sends its next batch when it has every reply to the last.
type asker struct {
	team   *team
	wire   io.ReadWriter
	owed   int // Bytes of the current batch's replies.
	sentAt time.Time
	slot   int32 // Among the client's sockets, for a pacer.
}

func (a *asker) send() error {
	t := a.team
	if t.job.Timed {
		a.sentAt = time.Now()
	}
	if _, err := a.wire.Write(t.requests); err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	a.owed = len(t.pattern.want)
	t.sent++
	return nil
}

func (a *asker) receive() error {
	t := a.team
	n, err := a.wire.Read(t.buffer)
	if err != nil {
		return readFailure(err)
	}
	if offset := len(t.pattern.want) - a.owed; !t.pattern.matches(offset, t.buffer[:n]) {
		return fmt.Errorf("%w: at byte %d of a batch: %.300q", ErrWrongReply, offset, t.buffer[:n])
	}
	if a.owed -= n; a.owed > 0 {
		return nil
	}
	return a.finishBatch()
}

func (a *asker) finishBatch() error {
	t := a.team
	t.answered++
	if t.job.Timed {
		t.latency.add(time.Since(a.sentAt))
	}
	if t.pacer != nil {
		return t.pacer.rest(a)
	}
	if t.stopping {
		return nil
	}
	return a.send()
}
