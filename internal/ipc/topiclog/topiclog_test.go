package topiclog

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestLogHasEveryMessageAfterDroppedAndStaysWithinItsLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := Limits{Messages: 8, Bytes: 1000, Age: time.Minute, TotalBytes: 20_000}
		random, all := rand.New(rand.NewPCG(1, 2)), map[string][]uint64{}
		var l Log
		for number := uint64(1); number < 20_000; number++ {
			name := fmt.Sprint(random.IntN(1 + random.IntN(2)*random.IntN(500)))
			l.Add(name, Entry{number, make([]byte, random.IntN(300))}, limits)
			all[name] = append(all[name], number)
			if random.IntN(100) == 0 {
				time.Sleep(time.Duration(random.IntN(70)) * time.Second)
			}
			name = fmt.Sprint(random.IntN(20))
			page := l.Read(name, 0, math.MaxInt)
			var kept []uint64
			bytes := 0
			for _, e := range page.Entries {
				kept, bytes = append(kept, e.Number), bytes+len(e.Data)
			}
			from, _ := slices.BinarySearch(all[name], page.Dropped+1)
			if !slices.Equal(kept, all[name][from:]) || page.Latest != number {
				t.Fatalf("after %d it has %v, of %v", page.Dropped, kept, all[name][from:])
			}
			l.mu.Lock() // the expiry timer changes these too
			size, topics := l.size, len(l.topics)
			l.mu.Unlock()
			if len(kept) > limits.Messages || bytes > limits.Bytes || size > limits.TotalBytes || topics*topicCost > size {
				t.Fatalf("it has %d messages of %d bytes, and %d bytes in %d topics", len(kept), bytes, size, topics)
			}
		}
		time.Sleep(limits.Age + time.Second)
		synctest.Wait()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.entries.Front() != nil || l.expiry != nil {
			t.Error("a log that nobody uses still has messages, or a timer")
		}
	})
}

func TestBusyTopicsGiveAQuietOneNoGap(t *testing.T) {
	limits := Limits{Messages: 10, Bytes: 1000, Age: time.Minute, TotalBytes: 100_000}
	var l Log
	l.Add("quiet", Entry{Number: 1}, limits)
	for number := uint64(2); number < 10_000; number++ {
		l.Add(fmt.Sprint(number%90), Entry{number, make([]byte, 100)}, limits)
	}
	if quiet, unused := l.Read("quiet", 1, 1), l.Read("unused", 0, 1); quiet.Dropped != 1 || unused.Dropped != 0 {
		t.Errorf("got %+v and %+v", quiet, unused)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Page{Latest: 9, Dropped: 2, Entries: []Entry{{3, []byte("data")}}}.Encode())
	f.Add(EncodeMessage("topic", []byte("data")))
	f.Fuzz(func(t *testing.T, body []byte) {
		if page, err := DecodePage(body); err == nil {
			if again, err := DecodePage(page.Encode()); err != nil || !reflect.DeepEqual(again, page) {
				t.Errorf("%+v became %+v and %v", page, again, err)
			}
		}
		if topic, data, err := DecodeMessage(body); err == nil {
			if topic2, data2, err := DecodeMessage(EncodeMessage(topic, data)); err != nil || topic2 != topic || string(data2) != string(data) {
				t.Errorf("%q and %q became %q, %q and %v", topic, data, topic2, data2, err)
			}
		}
	})
}
