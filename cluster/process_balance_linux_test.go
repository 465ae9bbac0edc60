package cluster

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/testing/rig"
)

func TestClientOfAWorkerThatDiesDuringTheHandOffIsServedByTheNext(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		s := startService(r, scenario{Workers: 1, HangTimeout: time.Hour, QueueTimeout: time.Hour})
		before, victim := s.descriptors(), s.workers()[0].PID
		s.freeze(victim)
		callers := s.calls(5)
		r.Eventually("the primary holds them", func() bool { return s.descriptors() >= before+len(callers) })
		s.kill(victim)
		for _, c := range callers {
			if who := c.finish(); who.PID == victim {
				r.Errorf("the dead worker answered")
			}
		}
	})
}

func TestConnectionThatAWorkerHasReadIsNotDealtAgain(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		s := newService(r, scenario{Workers: 1}).setFault(crashWhenAsked).start()
		s.setFault("")
		victim := s.workers()[0].PID
		s.call().expectTurnedAway()
		expectValue(r, "its end", s.awaitEvent(EventExited, victim), "exit status 4")
		s.settled(1, victim)
		s.awaitConnections(0)
	})
}

func TestFrozenWorkersClientsGoToAnother(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 2, HangTimeout: time.Hour})
	victim := s.workers()[0].PID
	s.freeze(victim)
	for _, c := range s.calls(6) {
		expectValue(t, "the worker", c.finish().ID, 1)
	}
	s.kill(victim)
}

// allDown leaves the service without workers until the fault is cleared.
func allDown(t *testing.T, queueTimeout time.Duration) *service {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, QueueTimeout: queueTimeout})
	s.setFault(waitBeforeStart).kill(s.workers()[0].PID)
	s.awaitWaiting(1)
	s.AwaitLog("ready: no worker is serving; live: <nil>")
	return s
}

func TestQueueIsBoundedWhileAllWorkersAreDownAndServedAfterwards(t *testing.T) {
	s := allDown(t, time.Hour)
	before := s.descriptors()
	callers := s.calls(balance.QueueSize + 60)
	const slack = 4 // for control connections
	s.r.Eventually("the queue is full", func() bool { return s.descriptors() >= before+balance.QueueSize-slack })
	s.workers() // a turn of its loop, in which it could take more
	if held := s.descriptors() - before; held > balance.QueueSize+slack {
		t.Errorf("the primary holds %d connections", held)
	}
	s.setFault("")
	for _, c := range callers {
		c.finish()
	}
}

func TestQueueExpiresWhileAllWorkersAreDown(t *testing.T) {
	const timeout = 200 * time.Millisecond
	s := allDown(t, timeout)
	began := time.Now()
	if s.call().expectTurnedAway(); time.Since(began) < timeout {
		t.Errorf("it was closed after %v", time.Since(began))
	}
	s.AwaitLog("closing connections that no worker has taken")
	s.setFault("").settled(1)
	s.call().finish()
}

func TestWorkerInACPULoopIsSkippedAndThenUsedAgain(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		s := startService(r, scenario{Workers: 2, HangTimeout: time.Hour})
		c, stuck := s.spin()
		for range 6 {
			expectValue(r, "the worker", s.call().finish().ID, 1)
		}
		r.Eventually("its lag shows", func() bool { return s.workers()[0].Lag > balance.StallThreshold })
		s.write("enough", nil)
		c.finish()
		expectValue(r, "the process", s.identify(0).PID, stuck.PID)
	})
}

func TestWorkerAtItsDescriptorLimitDeclinesAndNobodyIsLost(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		for _, spare := range []int{0, 1, 3} {
			s := startService(r, scenario{Workers: 2})
			c, _ := s.reach(0)
			s.awaitConnections(1, 0)
			c.send(fmt.Sprint("descriptors ", spare)).answer()
			var served [2]int
			for _, c := range s.calls(20) {
				served[c.answer().ID]++
			}
			if served[0] > 2*spare { // another thread may have held some
				r.Errorf("with %d descriptors to spare, the shares are %v", spare, served)
			}
			c.send("descriptors 100").finish()
			s.identify(0)
		}
	})
}

func TestClientThatEveryWorkerDeclinesExpires(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, QueueTimeout: 300 * time.Millisecond})
	c, _ := s.reach(0)
	c.send("descriptors 0").answer()
	s.call().expectTurnedAway()
}

func TestFullWorkersAreSkippedAndClientsWaitForRoom(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		s := startService(r, scenario{Workers: 2, MaxConnections: 2, Policy: SourceHash})
		var held [2][]caller
		for range 4 {
			c := s.call()
			id := c.answer().ID
			held[id] = append(held[id], c)
		}
		waiting := s.calls(2)
		s.AwaitLogs("at the connection limit", 2)
		s.awaitConnections(2, 2)
		for id, c := range waiting {
			held[id][0].Close()
			expectValue(r, "the worker", c.answer().ID, id)
		}
	})
}

func TestWorkerProcessChangesItsLimitAtRunTime(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		s := startService(r, scenario{Workers: 1})
		c, _ := s.reach(0)
		c.send("limit 1").answer()
		waiting := s.calls(2)
		s.AwaitLog("at the connection limit")
		s.awaitConnections(1)
		c.send("limit 3").answer()
		for _, c := range waiting {
			c.answer()
		}
		s.awaitConnections(3)
	})
}

func TestUnixSocketIsDealtUnderEveryPolicy(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		for _, policy := range []Policy{RoundRobin, LeastConnections, SourceHash, Kernel} {
			s := newService(r, scenario{Workers: 2, Policy: policy})
			s.scenario.Address = "unix:" + s.path("web")
			s.start().identify(0)
			s.identify(1)
			s.Signal(os.Interrupt)
			s.expectExit(0)
			_, err := os.Stat(s.path("web"))
			expectIs(r, err, os.ErrNotExist)
		}
	})
}

func TestPortAloneIsServedOnIPv4AndIPv6(t *testing.T) {
	probe, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("there is no IPv6:", err)
	}
	probe.Close()
	onBothDrivers(t, func(r *rig.Rig) {
		for _, policy := range []Policy{RoundRobin, Kernel} {
			s := startService(r, scenario{Workers: 2, Policy: policy, Address: ":0"})
			port := s.addr.(*net.TCPAddr).Port
			for _, ip := range []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback} {
				s.addr = &net.TCPAddr{IP: ip, Port: port}
				expectValue(r, "the role", s.identify(0).Role, "worker process")
				s.identify(1)
			}
		}
	})
}

func TestProcessorsSizeTheClusterAndAreDivided(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ asked, workers, each int }{{0, 4, 1}, {2, 2, 2}, {5, 5, 1}} {
		s := newService(alone(t), scenario{Workers: c.asked})
		s.command.Env = append(s.command.Env, "GOMAXPROCS=4")
		who := s.start().call().finish()
		expectEqual(t, []int{len(s.workers()), who.Size, who.Procs}, c.workers, c.workers, c.each)
	}
}

func TestSecondServerInProcessModeIsRefused(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, SecondServer: true})
	for _, match := range s.AwaitLogs("second server in the .*\n", 2) {
		if !strings.Contains(match[0], "only one server of a program") {
			t.Error(match[0])
		}
	}
	s.call().finish()
}

func TestServerInWorkerModeLeavesTheControlSocketToThePrimary(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, SideServer: true})
	s.r.Must(s.reload())
	s.call().finish()
}

func TestStuckOnEventHoldsUpNeitherAReloadNorTheStop(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, StuckEvents: true})
	s.r.Must(s.reload())
	s.Signal(syscall.SIGTERM)
	s.expectExit(0)
}
