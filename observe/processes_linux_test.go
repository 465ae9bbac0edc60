package observe_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/metrics"
)

var counterSeries = regexp.MustCompile(`^rota_\w+_(total|count|sum|bucket)\{`)

// watchCounters scrapes until the test ends, and fails it if a counter falls or vanishes.
func (s *service) watchCounters() {
	var watchers sync.WaitGroup
	s.Cleanup(watchers.Wait)
	for range 2 {
		watchers.Go(func() {
			for before, last := (samples{}), false; !last && !s.Failed(); time.Sleep(60 * time.Millisecond) {
				last = s.Context().Err() != nil
				status, text, err := download(oneShot, s.adminURL+"/metrics")
				if err != nil || status != http.StatusOK {
					s.Errorf("a scrape got %d, %v", status, err)
					return
				}
				now := parseSamples(text)
				for series, was := range before {
					if now[series] < was && counterSeries.MatchString(series) {
						s.Errorf("%s fell from %v to %v", series, was, now[series])
					}
				}
				before = now
			}
		})
	}
}

// keepAsking asks for /hello until stop, which returns how often.
func (s *service) keepAsking() (stop func() float64) {
	var clients sync.WaitGroup
	var stopped atomic.Bool
	var answered atomic.Int64
	for range 2 {
		clients.Go(func() {
			for ; !stopped.Load(); time.Sleep(10 * time.Millisecond) {
				if status, _, err := download(oneShot, s.url("/hello")); status != http.StatusOK {
					s.Errorf("a request got %d, %v", status, err)
					return
				}
				answered.Add(1)
			}
		})
	}
	stop = func() float64 {
		stopped.Store(true)
		clients.Wait()
		return float64(answered.Load())
	}
	s.Cleanup(func() { stop() })
	return stop
}

func (s *service) wantHellos(n float64) {
	s.Helper()
	// One scrape would not do: it can join a reading that a watcher began before the last request.
	s.await(helloCount, n).want(s, map[string]float64{
		`rota_http_request_duration_seconds_count{route="/hello"}`: n, `rota_semaphore_granted_total{semaphore="hellos"}`: n,
	})
}

func TestReloadsWithNoScrapeBetweenLoseNothing(t *testing.T) {
	s, total := startService(t, cluster.ProcessMode), 0.0
	for range 2 {
		_, hellos := s.dialBoth()
		total += hellos
		s.order(controlsock.Reload, 0)
	}
	s.wantHellos(total)
	s.scrape().want(t, map[string]float64{"rota_worker_restarts_total": 0, "rota_worker_up": 2, `rota_semaphore_limit{semaphore="hellos"}`: 200})
}

func TestReloadingAndScalingUnderLoadAndScrapesLoseNothing(t *testing.T) {
	s := startService(t, cluster.ProcessMode)
	s.watchCounters()
	stop := s.keepAsking()
	s.order(controlsock.Reload, 0)
	for _, workers := range []int{3, 1, 2} {
		s.order(controlsock.Scale, workers)
		if got := s.await("rota_worker_up", float64(workers)).match("rota_connections"); len(got) != workers {
			t.Errorf("%d workers have the gauges %v", workers, got)
		}
	}
	s.order(controlsock.Reload, 0)
	s.wantHellos(stop())
}

func TestAKilledWorkerKeepsWhatWasScrapedAndCountsARestart(t *testing.T) {
	s := startService(t, cluster.ProcessMode)
	s.watchCounters()
	_, before := s.dialBoth()
	s.await(helloCount, before)
	s.kill(1)
	_, after := s.dialBoth()
	s.await(`rota_worker_restarts_total{worker="1"}`, 1).want(t, map[string]float64{`rota_worker_restarts_total{worker="0"}`: 0})
	s.await(helloCount, before+after)

	s.order(controlsock.Scale, 1)
	s.await("rota_worker_up", 1)
	s.order(controlsock.Scale, 2)
	s.await("rota_worker_up", 2)
	s.kill(1)
	s.await(`rota_worker_restarts_total{worker="1"}`, 2)
	s.wantHellos(before + after)
}

// Nothing but a scrape shows that a worker has reported, and a scrape makes it report. So each try waits longer before the kill.
func TestAKilledWorkerKeepsWhatNobodyScraped(t *testing.T) {
	s, pause := startService(t, cluster.ProcessMode), 100*time.Millisecond
	s.Eventually("a killed worker's requests are counted", func() bool {
		pause *= 2
		route := "/" + pause.String()
		workers, _ := s.dialBoth()
		for range 5 {
			workers[1].send(getOf("/pattern?is=" + route)).want(http.StatusOK)
		}
		time.Sleep(pause)
		s.kill(1)
		return s.scrape()[`rota_http_requests_total{route="`+route+`",status="200"}`] == 5
	})
}

// A loop that sleeps on costs nothing, and neither do its watchdog and its reporter, which wait for it.
func TestHeartbeatsLeaveAnIdleLoopAsleep(t *testing.T) {
	const longerThanABeat = 1200 * time.Millisecond
	s := startService(t, cluster.ProcessMode)
	busy := func() float64 { return s.scrape()[`rota_eventloop_busy_seconds_total{worker="0"}`] }
	s.Eventually("a loop sleeps through a heartbeat", func() bool {
		before := busy()
		time.Sleep(longerThanABeat)
		return before > 0 && busy() == before
	})
}

func TestNoWorkerIsDownDuringReloadsAndScaling(t *testing.T) {
	s := startService(t, cluster.ProcessMode)
	ctx, stop := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		for ctx.Err() == nil {
			var now metrics.Snapshot
			began := time.Now()
			_, text, err := download(oneShot, s.adminURL+"/debug/vitals")
			if err = errors.Join(err, json.Unmarshal([]byte(text), &now)); err != nil {
				t.Error(err)
				return
			}
			// On a busy machine a worker can truly be too late with its answer.
			if time.Since(began) < time.Second/2 && slices.ContainsFunc(now.Slots, func(slot metrics.Slot) bool { return !slot.Up }) {
				t.Errorf("the slots are %+v", now.Slots)
			}
		}
	})
	for _, workers := range []int{3, 1} {
		s.order(controlsock.Reload, 0)
		s.order(controlsock.Scale, workers)
	}
}

func TestAFrozenWorkerIsDownAndTheOtherIsStillShown(t *testing.T) {
	s := startService(t, cluster.ProcessMode)
	workers, hellos := s.dialBoth()
	s.wantHellos(hellos)
	s.signal(0, syscall.SIGSTOP)
	workers[1].send(getOf("/hello")).want(http.StatusOK)
	all := s.await(`rota_worker_up{worker="0"}`, 0)
	all.want(t, map[string]float64{`rota_worker_up{worker="1"}`: 1, helloCount: hellos + 1, `go_info{process="worker-1"}`: 1})
	s.get(s.adminURL+"/debug/pprof/heap?worker=1", http.StatusOK)
	s.signal(0, syscall.SIGCONT)
	s.await("rota_worker_up", 2).want(t, map[string]float64{helloCount: hellos + 1, "rota_worker_restarts_total": 0})
}

func TestAPrimaryThatHasStoppedHasTheFinalCounts(t *testing.T) {
	s := startService(t, cluster.ProcessMode)
	s.kill(0)
	s.await("rota_worker_restarts_total", 1)
	workers, hellos := s.dialBoth()
	for _, c := range workers {
		c.Close()
	}
	s.process.Signal(syscall.SIGTERM)
	s.process.AwaitLog("holding")
	s.scrape().want(t, map[string]float64{"rota_worker_up": 0, "rota_worker_restarts_total": 1, helloCount: hellos})
}
