package cluster

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// killed is the exit code of a process that a signal ended.
const killed = -1

func TestWorkersDrainAndExitWhenThePrimaryIsKilled(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		for _, policy := range []Policy{RoundRobin, Kernel} {
			s := startService(r, scenario{Workers: 2, Policy: policy})
			c, who := s.reach(0)
			s.Signal(syscall.SIGKILL)
			s.AwaitLogs("the primary has ended: draining", 2)
			expectValue(r, "the process", c.send("who").finish().PID, who.PID)
			s.expectExit(killed)
			s.AwaitLogs("OnStop in", 2)
		}
	})
}

func TestHungWorkerDoesNotOutliveItsPrimaryForLong(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, DrainTimeout: time.Millisecond})
	c, _ := s.spin()
	s.Signal(syscall.SIGKILL)
	s.expectExit(killed)
	c.expectTurnedAway()
}

func TestStartingWorkerExitsWithItsPrimary(t *testing.T) {
	for _, fault := range []string{waitBeforeStart, waitInOnStart} {
		for signal, code := range map[syscall.Signal]int{syscall.SIGKILL: killed, syscall.SIGTERM: 1} {
			t.Run(fmt.Sprint(fault, ", ", signal), func(t *testing.T) {
				t.Parallel()
				s := newService(alone(t), scenario{Workers: 2}).setFault(fault).launch()
				s.awaitWaiting(2)
				s.Signal(signal)
				s.expectExit(code)
			})
		}
	}
}

func TestSignalToTheWholeGroupDrainsInOrder(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			s := startService(alone(t), scenario{Workers: 2})
			c, who := s.reach(0)
			// The workers get their signal first, and these clients are in the backlog when the primary gets its own.
			s.freeze(s.pid())
			waiting := s.calls(10)
			s.r.Must(syscall.Kill(-s.pid(), signal))
			expectValue(t, "the process", c.send("who").answer().PID, who.PID)
			s.Signal(syscall.SIGCONT)
			for _, c := range waiting {
				c.finish()
			}
			s.AwaitLog(fmt.Sprintf("worker process %d drains", who.PID))
			c.send("who").finish()
			s.expectExit(0)
			s.AwaitLog(fmt.Sprintf(`OnStop in %d\.`, who.PID))
			expectIs(t, syscall.Kill(-s.pid(), 0), syscall.ESRCH)
		})
	}
}

func TestWorkersServeThroughTheDrainDelayAfterASignalToTheGroup(t *testing.T) {
	t.Parallel()
	// A worker that was signalled alone would be retired after StartTimeout.
	s := startService(alone(t), scenario{Workers: 1, StartTimeout: 2 * time.Second, DrainDelay: time.Hour})
	s.r.Must(syscall.Kill(-s.pid(), syscall.SIGTERM))
	s.AwaitLog("ready: " + ErrDraining.Error())
	for began := time.Now(); time.Since(began) < s.scenario.StartTimeout*5/4; time.Sleep(50 * time.Millisecond) {
		expectValue(t, "the worker", s.call().finish().ID, 0)
	}
	s.Signal(syscall.SIGKILL)
	s.expectExit(killed)
}

func TestHangUpToTheWholeGroupReloads(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 2})
	old := s.workers()[0].PID
	s.r.Must(errors.Join(s.underTraffic(func() {
		s.r.Must(syscall.Kill(-s.pid(), syscall.SIGHUP))
		s.awaitEvent(EventReloaded, 0)
	})...))
	expectValue(t, "its end", s.awaitEvent(EventExited, old), "<nil>")
	expectValue(t, "the generation", s.settled(2)[0].Generation, 2)
}

func TestStopReportsAWorkerProcessThatHadToAbortConnections(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, DrainTimeout: 50 * time.Millisecond})
	c, who := s.reach(0)
	s.Signal(syscall.SIGTERM)
	c.expectTurnedAway()
	s.expectExit(1)
	if want := fmt.Sprintf("the program failed: process %d: worker 0: %v", who.PID, ErrDrainTimeout); !strings.Contains(s.Logged(), want) {
		t.Errorf("%q was not logged", want)
	}
}
