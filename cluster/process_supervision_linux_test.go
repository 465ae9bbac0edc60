package cluster

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	for fault, reason := range map[string]string{
		failOnStart:     `worker 0 failed to start: .*OnStart: boom`,
		crashAtOnce:     `failed to start: it exited before it was ready: exit status 3`,
		waitBeforeStart: `failed to start: it was not ready within 500ms`,
		waitInOnStart:   `failed to start: it was not ready within 500ms`,
		futureProtocol:  `failed to start: it speaks versions 98 to 99 of the worker protocol`,
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			s := newService(alone(t), scenario{Workers: 2}).setFault(fault)
			if strings.Contains(reason, "500ms") {
				s.scenario.StartTimeout = 500 * time.Millisecond
			}
			s.launch().AwaitLog("the program failed: .*" + reason)
			s.expectExit(1)
			expectIs(t, syscall.Kill(-s.pid(), 0), syscall.ESRCH)
		})
	}
}

func TestKilledWorkerIsReplacedAndCounted(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 2})
	before := s.workers()
	s.kill(before[1].PID)
	expectValue(t, "its end", s.awaitEvent(EventExited, before[1].PID), "signal: killed")
	after := s.settled(2, before[1].PID)
	s.awaitEvent(EventServing, after[1].PID)
	expectEqual(t, []int{after[0].PID, after[0].Restarts, after[1].Restarts, after[1].Generation}, before[0].PID, 0, 1, 1)
	expectValue(t, "the process", s.identify(1).PID, after[1].PID)
}

func TestEventsAreLoggedWithoutACallback(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, LogEvents: true})
	pid := s.workers()[0].PID
	s.signalWorker(pid, syscall.SIGKILL)
	s.AwaitLog(fmt.Sprintf(`INFO a worker is serving worker=0 pid=%d\n`, pid))
	s.AwaitLog(fmt.Sprintf(`ERROR a worker exited worker=0 pid=%d error="signal: killed"`, pid))
}

func TestWorkerThatCrashesAtEveryStartBacksOffUntilAReloadMendsIt(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, MaxRestarts: 4})
	const shortestBackOff = 50 * time.Millisecond
	victim, began := s.workers()[0].PID, time.Now()
	s.setFault(crashAtOnce).kill(victim)
	if why := s.awaitEvent(EventCrashLoop, victim); !strings.Contains(why, "replaced 4 times within 1h") {
		t.Error(why)
	}
	if took := time.Since(began); took < 3*shortestBackOff {
		t.Errorf("four starts took %v", took)
	}
	s.AwaitLog("live: every worker keeps failing")
	expectEqual(t, s.workers(), WorkerStatus{State: WorkerDown, Generation: 1, Restarts: 4})
	expectValue(t, "the starts", strings.Count(s.Logged(), "there is no database"), 4)

	s.r.Must(s.setFault("").reload())
	s.AwaitLog("(?s)every worker keeps failing.*ready: <nil>; live: <nil>")
	s.call().finish()
}

func TestLivenessFailsOnceTheLastWorkerHasSpentItsBudget(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 2, MaxRestarts: 1})
	for id := range 2 {
		if strings.Contains(s.Logged(), "live: every") {
			t.Error("liveness failed while a worker served")
		}
		s.kill(s.identify(id).PID)
		last := s.identify(id).PID
		s.kill(last)
		s.awaitEvent(EventCrashLoop, last)
	}
	s.AwaitLog("live: every worker keeps failing")
}

func TestLivenessFailsWhenAWorkerDiesThatCouldNotBeReplaced(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, MaxRestarts: 1})
	s.kill(s.identify(0).PID)
	last := s.identify(0).PID
	s.signalWorker(last, syscall.SIGTERM)
	s.awaitEvent(EventCrashLoop, last)
	expectValue(t, "the process", s.identify(0).PID, last)
	s.kill(last)
	s.AwaitLog("live: every worker keeps failing")
}

func TestHungWorkerIsReplacedAndItsStacksAreDumped(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, HangTimeout: time.Second})
	c, hung := s.spin()
	waiting := s.call()
	expectValue(t, "the reason", s.awaitEvent(EventHung, hung.PID), "its loop did not turn for 1s")
	s.AwaitLog(`(?s)SIGQUIT.*goroutine \d+`)
	c.expectTurnedAway()
	expectValue(t, "the process", waiting.finish().PID, s.settled(1, hung.PID)[0].PID)
}

func TestFrozenWorkerIsKilledAndReplaced(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, HangTimeout: time.Second})
	frozen := s.workers()[0].PID
	s.freeze(frozen)
	waiting := s.call()
	s.awaitEvent(EventHung, frozen)
	expectValue(t, "its end", s.awaitEvent(EventExited, frozen), "its loop did not turn for 1s")
	expectValue(t, "the process", waiting.finish().PID, s.settled(1, frozen)[0].PID)
}

// expectGracefulReplacement has provoke make the only worker leave, while it has a connection.
func expectGracefulReplacement(s *service, provoke func(c caller, pid int)) {
	s.r.Must(errors.Join(s.underTraffic(func() {
		c, old := s.reach(0)
		provoke(c, old.PID)
		s.AwaitLog(fmt.Sprintf("worker process %d drains", old.PID))
		expectValue(s.r, "the process", c.send("who").finish().PID, old.PID)
		expectValue(s.r, "its end", s.awaitEvent(EventExited, old.PID), "<nil>")
		expectValue(s.r, "the restarts", s.settled(1, old.PID)[0].Restarts, 1)
	})...))
}

func TestWorkerOverTheMemoryLimitIsReplacedWithoutAFailedRequest(t *testing.T) {
	t.Parallel()
	const limit = 96 << 20
	s := startService(alone(t), scenario{Workers: 1, MaxMemory: limit})
	expectGracefulReplacement(s, func(c caller, pid int) {
		c.send(fmt.Sprint("hoard ", limit)).answer()
		s.awaitEvent(EventOverMemory, pid)
	})
}

func TestWorkersOverTheMemoryLimitDoNotPileUp(t *testing.T) {
	t.Parallel()
	const limit = 96 << 20
	s := startService(alone(t), scenario{Workers: 1, MaxMemory: limit, MaxDraining: 1, DrainTimeout: time.Hour})
	var holders []caller
	var pids []int
	for range 2 {
		c, who := s.reach(0)
		defer c.Close()
		c.send(fmt.Sprint("hoard ", limit)).answer()
		s.r.Eventually("it is replaced", func() bool { return s.identify(0).PID != who.PID })
		holders, pids = append(holders, c), append(pids, who.PID)
	}
	s.awaitEvent(EventCutShort, pids[0])
	holders[0].expectTurnedAway()
	holders[1].send("who").answer()
}

func TestWorkerThatIsSentSIGTERMIsReplacedWithoutAFailedRequest(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1})
	expectGracefulReplacement(s, func(_ caller, pid int) { s.signalWorker(pid, syscall.SIGTERM) })
}

func TestPrimarysDescriptorsStayFlat(t *testing.T) {
	for _, policy := range []Policy{RoundRobin, Kernel} {
		t.Run(string(policy), func(t *testing.T) {
			t.Parallel()
			s := startService(alone(t), scenario{Workers: 2, Policy: policy})
			s.identify(0)
			s.identify(1)
			before := s.descriptors()
			for range 3 {
				s.r.Must(s.reload())
				expectMention(t, s.setFault(crashAtOnce).reload(), "exit status 3")
				s.setFault("").kill(s.identify(0).PID)
				s.settled(2)
			}
			s.r.Eventually("no more are open", func() bool { return s.descriptors() <= before })
		})
	}
}
