package cluster

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

func TestScalingUpAndDownKeepsTheOtherWorkers(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1})
	first := s.workers()[0].PID
	s.r.Must(s.scale(3))
	s.awaitEvent(EventScaled, 0)
	c, last := s.reach(2)
	expectValue(t, "the size", last.Size, 3)
	s.r.Eventually("the first knows the size", func() bool { return s.identify(0).Size == 3 })

	s.r.Must(s.scale(1))
	for range 4 {
		expectValue(t, "the process", s.call().finish().PID, first)
	}
	workers := s.workers()
	expectValue(t, "the last one", workers[len(workers)-1].State, WorkerDraining)
	c.send("who").finish()
	s.r.Must(s.scale(1))
	expectValue(t, "the process", s.settled(1)[0].PID, first)
}

func TestFailedScalingChangesNothing(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1})
	first := s.workers()[0].PID
	for _, size := range []int{0, -1, maxWorkers + 1} {
		expectMention(t, s.scale(size), fmt.Sprint("cannot scale to ", size))
	}
	expectMention(t, s.setFault(crashAtOnce).scale(3), "scaling failed", "exit status 3", "there is no database")
	s.awaitEvent(EventScaleFailed, 0)
	expectEqual(t, []int{len(s.workers()), s.identify(0).PID, s.identify(0).Size}, 1, first, 1)
}

func TestReplacementThatStartsDuringScalingLearnsTheNewSize(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 3})
	s.setFault(waitBeforeStart).kill(s.workers()[0].PID)
	s.awaitWaiting(1)
	s.r.Must(s.scale(2))
	expectValue(t, "the size", s.setFault("").identify(0).Size, 2)
}

func TestScalingDownEndsAReplacement(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 2})
	s.setFault(waitInOnStart).kill(s.workers()[1].PID)
	replacement := s.awaitWaiting(1)[0]
	s.r.Must(s.scale(1))
	expectValue(t, "its end", s.awaitEvent(EventExited, replacement), "<nil>")
	s.settled(1)
}

func TestFailedReloadKeepsTheOldWorkersAndSaysWhy(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 2})
	old := s.workers()
	for fault, reason := range map[string]string{crashAtOnce: "there is no database", failOnStart: "OnStart: boom", futureProtocol: "restart the service instead"} {
		expectMention(t, s.setFault(fault).reload(), "the reload failed", reason)
		now := s.workers()
		expectEqual(t, []int{len(now), now[0].Generation, s.identify(0).PID, s.identify(1).PID}, 2, 1, old[0].PID, old[1].PID)
	}
	s.awaitEvent(EventReloadFailed, 0)
}

// heldReload returns a service of two workers whose successors wait until the fault is cleared.
func heldReload(t *testing.T) (s *service, old []WorkerStatus, successors []int, result <-chan error) {
	t.Parallel()
	s = startService(alone(t), scenario{Workers: 2})
	old = s.workers()
	result = inBackground(s.setFault(waitInOnStart).reload)
	return s, old, s.awaitWaiting(2), result
}

func TestOldWorkerCrashesDuringAReload(t *testing.T) {
	s, old, _, result := heldReload(t)
	s.kill(old[0].PID)
	s.awaitWaiting(3)
	s.setFault("")
	s.r.Must(rig.Receive(t, result))
	for id, w := range s.settled(2) {
		expectEqual(t, []int{w.Generation, s.identify(id).PID}, 2, w.PID)
	}
}

func TestNewWorkerCrashesDuringAReload(t *testing.T) {
	s, old, successors, result := heldReload(t)
	s.kill(successors[1])
	expectMention(t, rig.Receive(t, result), "before it was ready: signal: killed")
	now := s.settled(2)
	expectEqual(t, []int{now[0].PID, now[1].PID}, old[0].PID, old[1].PID)
}

func TestScalingAndAnotherReloadWaitForAReload(t *testing.T) {
	s, _, _, first := heldReload(t)
	scaled, second := inBackground(func() error { return s.scale(3) }), inBackground(s.reload)
	s.call().finish()
	s.setFault("")
	for _, result := range []<-chan error{first, scaled, second} {
		s.r.Must(rig.Receive(t, result))
	}
	for _, w := range s.settled(3) {
		expectValue(t, "the generation", w.Generation, 3)
	}
}

func TestStopEndsAReload(t *testing.T) {
	s, _, _, result := heldReload(t)
	c, _ := s.reach(0)
	s.Signal(syscall.SIGTERM)
	expectMention(t, rig.Receive(t, result), ErrDraining.Error())
	c.send("who").finish()
	s.expectExit(0)
	expectIs(t, syscall.Kill(-s.pid(), 0), syscall.ESRCH)
}

func TestBinaryChangesOnlyByAReloadThatSucceeds(t *testing.T) {
	for name, deploy := range map[string]func(s *service, release string, binary []byte){
		"replaced file": func(s *service, _ string, binary []byte) { s.write("app", binary) },
		"symbolic link": func(s *service, release string, binary []byte) {
			s.write(release, binary)
			s.r.Must(os.Symlink(release, s.path("link")))
			s.r.Must(os.Rename(s.path("link"), s.path("app")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newService(alone(t), scenario{Workers: 1})
			self, err := os.ReadFile(rig.Self(t))
			s.r.Must(err)
			deploy(s, "one", self)
			s.command.Path, s.command.Args[0] = s.path("app"), s.path("app")
			s.start()

			deploy(s, "broken", []byte("#!/bin/sh\necho a bad release >&2\nexit 9\n"))
			expectMention(t, s.reload(), "exit status 9", "a bad release")
			deploy(s, "garbage", []byte("no program"))
			expectMention(t, s.reload(), "exec format error")
			deploy(s, "two", fmt.Appendf(nil, "#!/bin/sh\nRELEASE=two exec %q\n", rig.Self(t)))
			s.kill(s.identify(0).PID)
			expectValue(t, "the release after a crash", s.identify(0).Release, "")

			s.r.Must(s.reload())
			expectValue(t, "the release after a reload", s.identify(0).Release, "two")
			s.r.Must(os.Remove(s.path("app")))
			expectMention(t, s.reload(), "find the program's binary")
			s.r.Must(s.scale(2))
			expectValue(t, "the release of a further worker", s.identify(1).Release, "two")
		})
	}
}
