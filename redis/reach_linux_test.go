package redis

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
)

var (
	clients  = flag.Int("clients", 20, "how many clients subscribe")
	reloads  = flag.Int("reloads", 2, "how many reloads the instances take turns at")
	restarts = flag.Int("restarts", 3, "how often Redis is killed")
)

// messagesPerStep are published between two reloads or restarts.
const messagesPerStep = 60

// startReaders returns once each has a position. One in ten never leaves by itself. wait returns once all have read lastEntry.
func (s *site) startReaders(instances []instance) (readers []*reader, wait func()) {
	ctx, cancel := context.WithCancel(s.Context())
	group, ctx := errgroup.WithContext(ctx)
	placed := make(chan bool, *clients)
	for i := range *clients {
		r := &reader{instances: instances, placed: sync.OnceFunc(func() { placed <- true })}
		if i%10 != 0 {
			r.random = rand.New(rand.NewPCG(rig.Seed(s.T), uint64(i)))
		}
		readers = append(readers, r)
		group.Go(func() error { return r.run(ctx) })
	}
	s.Cleanup(cancel)
	for range readers {
		rig.Receive(s, placed)
	}
	return readers, func() {
		defer time.AfterFunc(rig.Patience, cancel).Stop()
		s.Must(group.Wait())
	}
}

// repeat calls step with 0, 1, 2 and so on, at a steady pace, until stop is called.
func (s *site) repeat(step func(int)) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for i, pace := 0, time.Tick(10*time.Millisecond); ctx.Err() == nil; i++ {
			step(i)
			<-pace
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	s.Cleanup(stop)
	return stop
}

func (s *site) awaitMore(count *atomic.Int64, n int64) {
	s.Helper()
	goal := count.Load() + n
	s.Eventually("more calls", func() bool { return count.Load() >= goal })
}

func eachMode(t *testing.T, test func(*site, cluster.Mode)) {
	for _, mode := range []cluster.Mode{cluster.ProcessMode, cluster.WorkerMode} {
		t.Run(string(mode), func(t *testing.T) { test(newSite(t), mode) })
	}
}

func TestClientsThatReconnectAtRandomGetEachMessageOnceInOneOrder(t *testing.T) {
	eachMode(t, func(s *site, mode cluster.Mode) {
		instances := s.startInstances(mode)
		readers, wait := s.startReaders(instances)
		var published atomic.Int64
		var stops []func()
		var mu sync.Mutex
		byNumber := map[int]string{}
		for i, in := range instances {
			stops = append(stops, s.repeat(func(n int) {
				text := fmt.Sprint(i, "/", n)
				number, err := in.post("/publish", text)
				if err != nil {
					s.Errorf("publishing %s: %v", text, err)
					return
				}
				mu.Lock()
				defer mu.Unlock()
				byNumber[must(strconv.Atoi(number))] = text
				published.Add(1)
			}))
		}
		for i := range *reloads {
			if mode == cluster.ProcessMode {
				instances[i%2].reload()
			}
			s.Must(s.admin.ClientKillByFilter(s.Context(), "TYPE", "pubsub").Err()) // the workers must catch up
			s.awaitMore(&published, messagesPerStep)
		}
		for _, stop := range stops {
			stop()
		}
		must(instances[0].post("/publish", lastEntry))
		wait()

		var want []string
		for n := range int(published.Load()) {
			want = append(want, byNumber[n+1])
		}
		connections := 0
		for i, r := range readers {
			if connections += r.connections; !slices.Equal(r.log, append(want, lastEntry)) {
				s.Fatalf("client %d got %q, of %q", i, r.log, want)
			}
		}
		s.Logf("%d clients each got %d messages, over %d connections in all", len(readers), len(want), connections)
	})
}

// footprint is that of all workers together.
type footprint struct{ heap, goroutines int }

func (s *site) footprint(instances []instance, mode cluster.Mode) (sum footprint) {
	processes, byProcess := len(instances), map[int]footprint{}
	if mode == cluster.ProcessMode {
		processes *= instanceWorkers
	}
	s.Eventually("every worker's answer", func() bool {
		for _, in := range instances {
			var pid int
			var f footprint
			must(fmt.Sscan(must(in.post("/memory", "")), &pid, &f.heap, &f.goroutines))
			byProcess[pid] = f
		}
		return len(byProcess) == processes
	})
	for f := range maps.Values(byProcess) {
		sum = footprint{sum.heap + f.heap, sum.goroutines + f.goroutines}
	}
	return sum
}

// checkGaps fails unless log has the confirmed messages once each and in order, with a gap wherever some are
// missing. The others may or may not have been published. It returns the gaps, and the messages that they stand for.
func checkGaps(log []string, confirmed []int) (gaps, missed int, _ error) {
	next, inGap, seen := 0, false, map[string]bool{}
	for _, entry := range log {
		if entry == gapEntry {
			gaps, inGap = gaps+1, true
			continue
		}
		if seen[entry] {
			return 0, 0, fmt.Errorf("%s came twice", entry)
		}
		seen[entry] = true
		place, isConfirmed := len(confirmed), true
		if entry != lastEntry {
			place, isConfirmed = slices.BinarySearch(confirmed, must(strconv.Atoi(entry)))
		}
		if !isConfirmed {
			continue
		}
		if place < next || place > next && !inGap {
			return 0, 0, fmt.Errorf("%s came out of order, or after a gap that was not reported", entry)
		}
		next, inGap, missed = place+1, false, missed+place-next
	}
	return gaps, missed, nil
}

func TestEveryGapIsReportedAndMemoryStaysFlatWhenRedisIsKilled(t *testing.T) {
	eachMode(t, func(s *site, mode cluster.Mode) {
		instances, padding := s.startInstances(mode), strings.Repeat(" ", 1024)
		var confirmed []int
		var successes, failures atomic.Int64
		readers, wait := s.startReaders(instances)
		stop := s.repeat(func(n int) {
			if _, err := instances[n%2].post("/publish", fmt.Sprint(n, padding)); err == nil {
				confirmed = append(confirmed, n)
				successes.Add(1)
			} else if failures.Add(1); !strings.Contains(err.Error(), "503 the topics' broker is unavailable") {
				s.Errorf("publishing: %v", err)
			}
		})
		var early footprint
		for i := range *restarts {
			if i%2 == 0 { // it comes back with data that lack the latest messages
				s.Must(s.admin.Save(s.Context()).Err())
			} else {
				s.Must(os.Remove(filepath.Join(filepath.Dir(s.Socket), "dump.rdb")))
			}
			s.awaitMore(&successes, 5)
			s.Kill()
			s.awaitMore(&failures, 10)
			s.Restart()
			s.awaitMore(&successes, messagesPerStep/2)
			if i == *restarts/3 {
				early = s.footprint(instances, mode)
			}
		}
		late := s.footprint(instances, mode)
		stop()
		s.Eventually("the last message", func() bool {
			_, err := instances[0].post("/publish", lastEntry)
			return err == nil
		})
		wait()

		var allGaps, allMissed int
		for i, r := range readers {
			gaps, missed, err := checkGaps(r.log, confirmed)
			if err != nil || gaps == 0 || gaps > *restarts {
				s.Fatalf("client %d had %d gaps (%v): it got %q, of %d", i, gaps, err, r.log, confirmed)
			}
			allGaps, allMissed = allGaps+gaps, allMissed+missed
		}
		s.Logf("%d messages were confirmed and %d refused; %d gaps stood for %d deliveries; the workers went from %+v to %+v",
			len(confirmed), failures.Load(), allGaps, allMissed, early, late)
		// Each client that happens to be connected holds a goroutine and some memory.
		if late.heap > early.heap+2<<20+*clients*8<<10 || late.goroutines > early.goroutines+*clients+20 {
			s.Error("the workers have grown")
		}
	})
}

func TestRateHoldsForTwoInstancesThatStartedWithoutRedis(t *testing.T) {
	eachMode(t, func(s *site, mode cluster.Mode) {
		s.Kill()
		instances := s.startInstances(mode)
		s.Restart()
		allowed := 0
		for i := range 40 {
			if _, err := instances[i%2].post("/rated", ""); err == nil {
				allowed++
			} else if !strings.HasPrefix(err.Error(), "429") {
				s.Fatal(err)
			}
			if i == 5 && mode == cluster.ProcessMode {
				instances[0].reload()
			}
		}
		if allowed != 10 {
			s.Errorf("%d requests were allowed", allowed)
		}
	})
}
