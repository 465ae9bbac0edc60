// Package topiclog keeps the recent messages of a set of topics, which share one sequence of numbers. It is the
// built-in history, in the process or in the primary, and what a worker keeps for subscribers that are moving.
package topiclog

import (
	"hash/maphash"
	"math/rand/v2"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/list"
)

const (
	// entryCost and topicCost are the bookkeeping, so that empty messages and topics count too.
	entryCost = 128
	topicCost = 256
	// buckets is how many numbers stand for all the topics that have been forgotten.
	buckets = 4096
)

// NewEpoch returns a random epoch, which is never zero.
func NewEpoch() uint64 { return 1 + rand.Uint64N(1<<48) }

// Limits bounds a Log. Messages and Bytes are for each topic. The worker protocol fixes the JSON names.
type Limits struct {
	Messages   int           `json:"messages"`
	Bytes      int           `json:"bytes"`
	Age        time.Duration `json:"age"`
	TotalBytes int           `json:"total"`
}

// Entry is a message and its number.
type Entry struct {
	Number uint64
	Data   []byte
}

// Page is part of one topic's messages.
type Page struct {
	Latest  uint64 // the number of the last message of any topic
	Dropped uint64 // every message of the topic after this number is kept
	Entries []Entry
}

type entry struct {
	Entry
	node  list.Node[*entry]
	topic *topic
	added time.Time
}

// topic outlives its messages while there is room, so that a quiet topic's subscriber is not told of a gap that there is not.
type topic struct {
	name    string
	entries list.Ring[*entry]
	bytes   int
	dropped uint64
	empty   list.Node[*topic]
}

// Log is safe from any goroutine. Its zero value is ready.
type Log struct {
	mu     sync.Mutex
	limits Limits
	expiry *time.Timer
	contents
}

type contents struct {
	first, latest uint64 // it has been given every message after first, up to latest
	topics        map[string]*topic
	entries       list.List[*entry] // oldest first
	empty         list.List[*topic]
	size          int
	emptySize     int
	forgotten     *[buckets]uint64 // the highest dropped number of the forgotten topics, by the hash of their names
}

var seed = maphash.MakeSeed()

func bucket(name string) uint64 { return maphash.String(seed, name) % buckets }

// SkipTo makes number the latest. Unless it is so already, every message is forgotten.
func (l *Log) SkipTo(number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.skipTo(number)
}

func (l *Log) skipTo(number uint64) {
	if number != l.latest {
		l.contents = contents{first: number, latest: number}
	}
}

// Add keeps e, whose Data must not change, and drops the oldest messages that are beyond limits.
func (l *Log) Add(name string, e Entry, limits Limits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.skipTo(e.Number - 1)
	t := l.topicFor(name)
	kept := &entry{Entry: e, topic: t, added: time.Now()}
	kept.node.Value = kept
	l.entries.PushBack(&kept.node)
	t.entries.Push(kept)
	t.bytes += len(e.Data)
	l.latest, l.limits, l.size = e.Number, limits, l.size+len(e.Data)+entryCost
	for t.entries.Len() > limits.Messages || t.bytes > limits.Bytes {
		l.dropOldest(t)
	}
	l.trim()
	if l.expiry == nil {
		l.expireLater()
	}
}

// topicFor returns a topic that is about to get a message.
func (l *Log) topicFor(name string) *topic {
	t := l.topics[name]
	switch {
	case t == nil:
		t = &topic{name: strings.Clone(name), dropped: l.droppedOfUnknown(name)}
		t.empty.Value = t
		if l.topics == nil {
			l.topics = map[string]*topic{}
		}
		l.topics[t.name] = t
		l.size += t.cost()
	case t.empty.Linked():
		l.empty.Remove(&t.empty)
		l.emptySize -= t.cost()
	}
	return t
}

func (t *topic) cost() int { return len(t.name) + topicCost }

func (l *Log) droppedOfUnknown(name string) uint64 {
	if l.forgotten == nil {
		return l.first
	}
	return max(l.first, l.forgotten[bucket(name)])
}

func (l *Log) dropOldest(t *topic) {
	e := t.entries.Pop()
	l.entries.Remove(&e.node)
	t.dropped, t.bytes, l.size = e.Number, t.bytes-len(e.Data), l.size-len(e.Data)-entryCost
	if t.entries.Len() == 0 {
		t.entries = list.Ring[*entry]{}
		l.empty.PushBack(&t.empty)
		l.emptySize += t.cost()
	}
}

// trim applies Age and TotalBytes. When room is short, empty topics may have a quarter of it.
func (l *Log) trim() {
	now := time.Now()
	for {
		oldest, full := l.entries.Front(), l.size > l.limits.TotalBytes
		switch {
		case full && (oldest == nil || l.emptySize > l.limits.TotalBytes/4) && l.emptySize > 0:
			l.forget(l.empty.PopFront().Value)
		case oldest != nil && (full || now.Sub(oldest.Value.added) >= l.limits.Age):
			l.dropOldest(oldest.Value.topic)
		default:
			return
		}
	}
}

func (l *Log) forget(t *topic) {
	if l.forgotten == nil {
		l.forgotten = new([buckets]uint64)
	}
	highest := &l.forgotten[bucket(t.name)]
	*highest = max(*highest, t.dropped)
	l.size, l.emptySize = l.size-t.cost(), l.emptySize-t.cost()
	delete(l.topics, t.name)
}

// expireLater frees the messages of a log that has fallen quiet.
func (l *Log) expireLater() {
	l.expiry = nil
	if oldest := l.entries.Front(); oldest != nil {
		l.expiry = time.AfterFunc(max(l.limits.Age-time.Since(oldest.Value.added), time.Second), func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.trim()
			l.expireLater()
		})
	}
}

// Read returns a topic's messages after that number, as many as fit in maxBytes. Unless that is 0, one always fits.
func (l *Log) Read(name string, after uint64, maxBytes int) Page {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trim()
	t := l.topics[name]
	if t == nil {
		return Page{Latest: l.latest, Dropped: l.droppedOfUnknown(name)}
	}
	page, n := Page{Latest: l.latest, Dropped: t.dropped}, t.entries.Len()
	for i := sort.Search(n, func(i int) bool { return t.entries.At(i).Number > after }); i < n && maxBytes > 0; i++ {
		e := t.entries.At(i).Entry
		maxBytes -= len(e.Data) + entryCost
		if maxBytes >= 0 || page.Entries == nil {
			page.Entries = append(page.Entries, e)
		}
	}
	return page
}
