//go:build linux

package bus_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster"
)

func subscribe(clients ...*client) []*client {
	for _, c := range clients {
		c.expect("subscribe first news", "ok")
	}
	return clients
}

// expectOneOrder has all of them publish at once, and listen.
func expectOneOrder(s *service, clients []*client) {
	const each = 100
	for n := range each {
		for i, c := range clients {
			c.tell(fmt.Sprintf("publish first news %d:%d", i, n))
		}
	}
	var order []string
	for _, c := range clients {
		for range each {
			c.expectResult("ok")
		}
		var got []string
		next := map[string]int{}
		for range each * len(clients) {
			got = append(got, c.message())
			from, n, _ := strings.Cut(got[len(got)-1], ":")
			if n != fmt.Sprint(next[from]) {
				s.Fatalf("%s got message %s of publisher %s in place of %d", c.name, n, from, next[from])
			}
			next[from]++
		}
		if order != nil && !slices.Equal(got, order) {
			s.Fatalf("%s got %v, and another %v", c.name, got, order)
		}
		order = got
	}
	clients[0].expect("publish first news last", "ok")
	for _, c := range clients {
		c.expectMessage("last")
	}
}

func TestAllSubscribersGetEachMessageOnceInOneOrder(t *testing.T) {
	inBothModes(t, func(s *service) { expectOneOrder(s, subscribe(s.worker(0), s.worker(1), s.primary())) })
}

func TestDrainingWorkersStillPublishAndListen(t *testing.T) {
	s := start(t, cluster.ProcessMode)
	old, primary := subscribe(s.worker(0), s.worker(1)), s.primary()
	primary.expect("reload", "ok")
	s.process.AwaitLogs("is draining", 2)
	all := append(old, subscribe(s.worker(0), s.worker(1))...)
	primary.expect("count first news", "4")
	expectOneOrder(s, all)
}

func TestSubscribersAreCountedAtOnceEverywhere(t *testing.T) {
	inBothModes(t, func(s *service) {
		all := []*client{s.worker(0), s.worker(1), s.primary()}
		all[0].expect("count first news", "0")
		for i, subscriber := range all {
			subscribe(subscriber)
			for _, c := range all {
				c.expect("count first news", fmt.Sprint(i+1))
			}
		}
		all[0].expect("count first weather", "0")
		all[1].Close()
		all[2].Close()
		all[0].retry("count first news", "1")
	})
}

func TestStuckLoopStopsPublishersButNotCountsUntilItRecovers(t *testing.T) {
	const size = maxQueued / 8
	message := func(n int) string { return fmt.Sprintf("%-*d", size, n) }
	scenario := func(publisher *client, subscribers ...*client) {
		release := subscribe(subscribers...)[len(subscribers)-1].stick()
		for n := range 8 {
			publisher.expect("publish first news "+message(n), "ok")
		}
		publisher.expect("publish first news refused", "full")
		publisher.expect("count first news", fmt.Sprint(len(subscribers)))

		release()
		publisher.retry("publish first news "+message(8), "ok")
		for _, c := range subscribers {
			for n := range 9 {
				c.expectMessage(message(n))
			}
		}
	}
	inBothModes(t, func(s *service) { scenario(s.worker(0), s.worker(1)) })
	t.Run("beside a healthy loop of its process", func(t *testing.T) {
		s := start(t, cluster.ProcessMode)
		scenario(s.worker(0), s.connect(s.console, 0), s.connect(s.console, 1))
	})
}

func TestKilledWorkerNoLongerHoldsPublishersUp(t *testing.T) {
	s := start(t, cluster.ProcessMode)
	zero, one := s.worker(0), s.worker(1)
	subscribe(one)[0].stick()
	zero.expect("publish first news "+strings.Repeat("x", maxQueued), "ok")
	zero.expect("publish first news refused", "full")
	one.signal(syscall.SIGKILL)
	zero.retry("publish first news again", "ok")
	zero.expect("count first news", "0")
}

func TestNamesKeepTopicsApart(t *testing.T) {
	inBothModes(t, func(s *service) {
		first, second, publisher := s.worker(1), s.worker(1), s.worker(0)
		first.expect("subscribe first news", "ok")
		second.expect("subscribe second news", "ok")
		publisher.expect("count second news", "1")
		for _, command := range []string{"first news a", "second news b", "first news c"} {
			publisher.expect("publish "+command, "ok")
		}
		first.expectMessage("a")
		first.expectMessage("c")
		second.expectMessage("b")
	})
}

func TestRepeatedNameFailsTheStart(t *testing.T) {
	s := launch(t, cluster.ProcessMode, "")
	if code := s.process.ExitCode(); code != 1 {
		t.Errorf("the exit code is %d", code)
	}
	s.process.AwaitLog(`two Topics have the Name ""`)
}

func TestOrphanedWorkerKeepsItsOwnSubscribers(t *testing.T) {
	s := start(t, cluster.ProcessMode)
	zero, asker, witness, one := subscribe(s.worker(0))[0], s.worker(0), s.worker(0), s.worker(1)
	handling := s.gate("handler")
	asker.tell("request patient -1 wait")
	handling()

	// The primary dies with a count under way, since a frozen worker cannot answer.
	one.signal(syscall.SIGSTOP)
	defer one.signal(syscall.SIGKILL)
	zero.tell("count first news")
	witness.expect("request patient 0 who", zero.name) // a round trip, in which the count sets out
	s.process.Signal(syscall.SIGKILL)
	asker.expectResult("absent")
	zero.expectResult("1")

	s.process.AwaitLog("the primary has ended")
	asker.expect("publish first news local", "ok")
	zero.expectMessage("local")
	asker.expect("request patient 1 who", "absent")
}
