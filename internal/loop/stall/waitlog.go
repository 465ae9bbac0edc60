package stall

// A callback that takes a contended lock over and over has the same stack at every check as one that never gets it.
// Only the block profile, which records each wait as it ends, tells them apart. So it is on while a loop waits on a lock.

import (
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"time"
)

// blockRate records every wait of this length, and a fair sample of the shorter ones.
const blockRate = 100 * time.Microsecond

var blockProfile struct {
	sync.Mutex
	readers int
	ours    bool  // this package turned it on
	events  int64 // that it held when this package last turned it off
}

// waitLog follows the waits that end at one place in the program.
type waitLog struct {
	places []string      // the innermost first
	total  time.Duration // when ended last reported true
}

func openWaitLog(at frames) *waitLog {
	blockProfile.Lock()
	defer blockProfile.Unlock()
	// The rate cannot be read, but a profile that grows is one that the program has turned on, and is left as it is.
	if blockProfile.readers == 0 && blockEvents() <= blockProfile.events {
		blockProfile.ours = true
		runtime.SetBlockProfileRate(int(blockRate))
	}
	blockProfile.readers++
	const compared = 12 // as profiles cut a deep stack short
	places := at.places()
	l := &waitLog{places: places[:min(len(places), compared)]}
	l.total = l.read()
	return l
}

// close does nothing if l is nil.
func (l *waitLog) close() {
	if l == nil {
		return
	}
	blockProfile.Lock()
	defer blockProfile.Unlock()
	blockProfile.readers--
	if blockProfile.readers == 0 && blockProfile.ours {
		runtime.SetBlockProfileRate(0)
		underWay := int64(runtime.GOMAXPROCS(0)) // events that are being recorded this moment
		blockProfile.ours, blockProfile.events = false, blockEvents()+underWay
	}
}

// ended reports whether waits of least in all have ended since it last did. Less may be other loops' brief ones, on other locks.
func (l *waitLog) ended(least time.Duration) bool {
	total := l.read()
	if total-l.total < least {
		return false
	}
	l.total = total
	return true
}

// read sums the profile's entries, each a number of cycles, a count, "@" and addresses. Only its text says how long a cycle is.
func (l *waitLog) read() time.Duration {
	var text strings.Builder
	_ = pprof.Lookup("block").WriteTo(&text, 1) // a Builder does not fail
	var cycles, perSecond float64
	for line := range strings.Lines(text.String()) {
		if rate, ok := strings.CutPrefix(line, "cycles/second="); ok {
			perSecond, _ = strconv.ParseFloat(strings.TrimSpace(rate), 64) // the runtime wrote it
		}
		counts, addresses, ok := strings.Cut(line, " @ ")
		if ok && l.matches(symbolize(addresses).places()) {
			n, _ := strconv.ParseFloat(strings.Fields(counts)[0], 64) // likewise
			cycles += n
		}
	}
	return time.Duration(cycles / max(perSecond, 1) * float64(time.Second))
}

// matches allows further frames in between, since only the block profile shows the compiler's wrappers.
func (l *waitLog) matches(places []string) bool {
	wanted := l.places
	for _, place := range places {
		if len(wanted) > 0 && place == wanted[0] {
			wanted = wanted[1:]
		}
	}
	return len(wanted) == 0
}

func blockEvents() (events int64) {
	var records []runtime.BlockProfileRecord
	n, complete := runtime.BlockProfile(nil)
	for !complete {
		records = make([]runtime.BlockProfileRecord, n+16)
		n, complete = runtime.BlockProfile(records)
	}
	for _, record := range records[:n] {
		events += record.Count
	}
	return events
}
