// Package logqueue keeps a log's writer from blocking or killing those who log.
//
// A line is copied into a bounded queue, and a goroutine hands it to the program's [slog.Handler].
// That goroutine exists only while there are lines.
package logqueue

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
)

const (
	// maxBytes bounds a queue. As each line counts lineOverhead too, there are at most 65,536.
	maxBytes     = 32 << 20
	lineOverhead = 512

	// Busy loops can keep the writer from a processor. So from yieldFrom bytes on, those who log offer it
	// theirs after each yieldEvery lines, until that has not helped mostIdleYields times. They never wait for it.
	yieldFrom      = 4 << 20
	yieldEvery     = 256
	mostIdleYields = 8

	// A flush gives up after flushStall without a line written, or flushTime in all.
	flushStall = 2 * time.Second
	flushTime  = 4 * time.Second

	reportEvery    = time.Second
	droppedMessage = "log lines were dropped"
)

// line is a record that is safe to read from any goroutine.
type line struct {
	to      slog.Handler
	ctx     context.Context
	record  slog.Record
	size    int
	reports int64 // the number of drops, if this is the queue's own report of them
}

// queue holds the lines for one logger of the program's.
type queue struct {
	source   *slog.Logger
	reportTo slog.Handler
	branches atomic.Pointer[[]branch] // replaced and never changed

	mu             sync.Mutex
	lines          list.Ring[line]
	bytes          int // with the line that is being written
	added, written int64
	writing        bool          // the goroutine exists
	moved          chan struct{} // closed when a line is written or nothing is left; nil if nobody waits

	idleYields int // since a line was last written

	dropped, reported int64
	dropCause         string
	reportedAt        time.Time
	reportedAfter     int64 // written and dropped together, at that time
}

func (q *queue) add(l line) {
	if q.push(l) {
		runtime.Gosched()
	}
}

// push reports whether the writer is behind, and could use the caller's processor.
func (q *queue) push(l line) (yield bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes+l.size > maxBytes {
		q.drop("the log's writer did not keep up")
	} else {
		q.lines.Push(l)
		q.bytes += l.size
		q.added++
	}
	if !q.writing {
		q.writing = true
		go q.write()
	}
	if q.bytes < yieldFrom || (q.added+q.dropped)%yieldEvery != 0 || q.idleYields == mostIdleYields {
		return false
	}
	q.idleYields++
	return true
}

func (q *queue) drop(cause string) {
	q.dropped++
	q.dropCause = cause
}

// awaitMove reports whether the writer wrote a line or ended within d. It releases the lock meanwhile.
func (q *queue) awaitMove(d time.Duration) bool {
	if q.moved == nil {
		q.moved = make(chan struct{})
	}
	moved, timeout := q.moved, time.NewTimer(d)
	defer timeout.Stop()
	q.mu.Unlock()
	defer q.mu.Lock()
	select {
	case <-moved:
		return true
	case <-timeout.C:
		return false
	}
}

func (q *queue) announceMove() {
	if q.moved != nil {
		close(q.moved)
		q.moved = nil
	}
}

// write is the queue's goroutine.
func (q *queue) write() {
	pprof.SetGoroutineLabels(context.Background()) // it is no part of the loop that started it
	CatchBrokenPipe()
	for l, ok := q.next(); ok; l, ok = q.next() {
		q.handle(l)
	}
}

// next returns the oldest line or a report of drops. If there is neither, the goroutine must end.
func (q *queue) next() (_ line, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	empty := q.lines.Len() == 0
	// The last report is tried once, as a handler that failed may fail on that too.
	due := time.Since(q.reportedAt) >= reportEvery || empty && q.reportedAfter != q.written+q.dropped
	switch {
	case q.dropped > q.reported && due:
		return q.report(), true
	case empty:
		q.writing = false
		q.announceMove()
		return line{}, false
	default:
		return q.lines.Pop(), true
	}
}

func (q *queue) report() line {
	q.reportedAfter = q.written + q.dropped
	record := slog.NewRecord(time.Now(), slog.LevelError, droppedMessage, 0)
	record.AddAttrs(slog.Int64("lines", q.dropped-q.reported), slog.String("cause", q.dropCause))
	return line{to: q.reportTo, ctx: context.Background(), record: record, reports: q.dropped - q.reported}
}

// handle contains whatever the program's handler does.
func (q *queue) handle(l line) {
	failure, returned := "", false
	defer func() {
		if v := recover(); v != nil {
			q.finish(l, fmt.Sprint("the log's handler panicked: ", v))
		} else if !returned {
			q.finish(l, "the log's handler called runtime.Goexit")
			go q.write()
		}
	}()
	if err := l.to.Handle(l.ctx, l.record); err != nil {
		failure = fmt.Sprint("the log's handler failed: ", err)
	}
	returned = true
	q.finish(l, failure)
}

// finish accounts for a line. failure is empty if it was written.
func (q *queue) finish(l line, failure string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l.reports > 0 {
		if failure == "" {
			q.reported += l.reports
		}
		q.reportedAt = time.Now()
		return
	}
	if failure != "" {
		q.drop(failure)
	}
	q.written++
	q.idleYields = 0
	q.bytes -= l.size
	q.announceMove()
}

// flush waits for the lines that are queued now, and for the report of any drops if no others follow.
func (q *queue) flush(deadline time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for last := q.added; q.writing && (q.written < last || q.added == last); {
		before, left := q.written, time.Until(deadline)
		if left <= 0 {
			return
		}
		moved := q.awaitMove(min(left, flushStall))
		if !moved && q.written == before {
			return
		}
	}
}
