// Package topiclog keeps the recent messages of a set of topics while connections move between worker
// processes, so that a subscriber can be given those that were published while it was on its way.
package topiclog

import (
	"iter"
	"sort"

	"github.com/rota/rota/internal/base/list"
)

// entryCost makes empty messages count too.
const entryCost = 64

// Entry is a message, with the number that the primary gave it.
type Entry struct {
	Number int64
	Topic  string
	Data   []byte
}

func (e Entry) size() int { return len(e.Topic) + len(e.Data) + entryCost }

// Log holds every message after some number, up to the latest. Its zero value is ready.
type Log struct {
	latest  int64
	entries list.Ring[Entry]
	size    int
}

// Latest returns the number of the last message that has arrived.
func (l *Log) Latest() int64 { return l.latest }

// Covers reports whether it holds every message that has arrived after that number.
func (l *Log) Covers(number int64) bool { return number >= l.latest-int64(l.entries.Len()) }

// SkipTo forgets every message, and makes that number the latest.
func (l *Log) SkipTo(number int64) { *l = Log{latest: number} }

// Add keeps e, and forgets the oldest messages that are beyond limit bytes.
func (l *Log) Add(e Entry, limit int) {
	if e.Number != l.latest+1 {
		l.SkipTo(e.Number - 1)
	}
	l.entries.Push(e)
	l.latest, l.size = e.Number, l.size+e.size()
	for l.size > limit && l.entries.Len() > 1 {
		l.size -= l.entries.Pop().size()
	}
}

// After yields the messages that it holds after that number, in order.
func (l *Log) After(number int64) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		n := l.entries.Len()
		for i := sort.Search(n, func(i int) bool { return l.entries.At(i).Number > number }); i < n; i++ {
			if !yield(l.entries.At(i)) {
				return
			}
		}
	}
}
