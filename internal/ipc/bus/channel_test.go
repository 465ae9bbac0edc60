//go:build linux

package bus_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster"
)

func TestEveryoneCanAskEveryone(t *testing.T) {
	inBothModes(t, func(s *service) {
		zero, one := s.worker(0), s.worker(1)
		for _, from := range []*client{zero, one, s.primary()} {
			from.expect("request patient 0 who", zero.name)
			from.expect("request patient 1 who", one.name)
			from.expect("request patient -1 who", "primary")
		}
	})
}

func TestSendsAndBroadcastsOfEachSenderArriveOnceAndInOrder(t *testing.T) {
	const rounds = 30
	inBothModes(t, func(s *service) {
		zero, one := s.worker(0), s.worker(1)
		senders := []*client{zero, one, s.primary()}
		for n := range rounds {
			for i, from := range senders {
				from.tell(fmt.Sprintf("broadcast patient all %d:%d", i, 2*n))
				from.tell(fmt.Sprintf("send patient 0 %d:%d", i, 2*n+1))
				from.tell(fmt.Sprintf("send patient 1 %d:%d", i, 2*n+1))
				from.tell(fmt.Sprintf("send patient -1 %d:%d", i, n))
			}
		}
		for name, count := range map[string]int{zero.name: 2 * rounds, one.name: 2 * rounds, "primary": rounds} {
			for i := range senders {
				for n, match := range s.process.AwaitLogs(fmt.Sprintf(`%s got %d:(\d+)\n`, name, i), count) {
					if match[1] != fmt.Sprint(n) {
						s.Fatalf("%s got message %s of sender %d in place of %d", name, match[1], i, n)
					}
				}
			}
		}
	})
}

func TestHooksReachThePrimary(t *testing.T) {
	inBothModes(t, func(s *service) {
		workers := []*client{s.worker(0), s.worker(1)}
		for _, w := range workers {
			w.Close()
		}
		s.process.Signal(syscall.SIGTERM)
		if code := s.process.ExitCode(); code != 0 {
			s.Errorf("the exit code is %d", code)
		}
		for _, w := range workers {
			s.process.AwaitLog("primary got hello from " + w.name)
			s.process.AwaitLog("primary got goodbye from " + w.name)
		}
	})
}

func TestFailuresComeBackAndTheChannelWorksOn(t *testing.T) {
	inBothModes(t, func(s *service) {
		for _, from := range []*client{s.worker(0), s.primary()} {
			for _, to := range []string{"1", "-1"} {
				request := "request patient " + to + " "
				from.expect(request+"fail", `channel "patient": out of stock`)
				if got := from.ask(request + "panic"); !strings.Contains(got, "out of order") {
					s.Errorf("a panic came back as %q", got)
				}
				from.expect(request+"huge", `channel "patient": the message is too large: it has 1048578 bytes, and the limit is 1048576`)
				from.expect(request+"size", "2")
			}
			from.expect("request patient 2 who", "absent")
			from.expect("send patient -2 who", "absent")
		}
		s.process.AwaitLog(`out of order.*program_test.go`)
	})
}

func TestLargestMessagePassesAndOneByteMoreDoesNot(t *testing.T) {
	inBothModes(t, func(s *service) {
		zero, largest := s.worker(0), "size"+strings.Repeat(" ", 1<<20-len(`"size"`))
		zero.expect("request patient 1 "+largest, "2")
		zero.expect("request patient 1 "+largest+" ", "large")
	})
}

func TestStuckRecipientStopsItsSendersUntilItRecovers(t *testing.T) {
	inBothModes(t, func(s *service) {
		zero, one := s.worker(0), s.worker(1)
		release := one.stick()
		zero.expect("request hasty 1 m0", "late")
		for n := 1; n < 4; n++ {
			zero.expect(fmt.Sprint("send hasty 1 m", n), "ok")
		}
		zero.expect("send hasty 1 m8", "refused")
		zero.expect("broadcast hasty all m9", "refused")
		zero.expect("request patient 0 who", zero.name) // another channel has room of its own

		release()
		zero.retry("send hasty 1 m4", "ok")
		for n, match := range s.process.AwaitLogs(one.name+` got m(\d)`, 5) {
			if match[1] != fmt.Sprint(n) {
				s.Errorf("message %s came in place of %d", match[1], n)
			}
		}
	})
}

func TestKilledWorkerFailsTheRequestAndReturnsItsRoom(t *testing.T) {
	s := start(t, cluster.ProcessMode)
	zero, one, primary := s.worker(0), s.worker(1), s.primary()
	handling, starting := s.gate("handler"), s.gate("start")
	for _, from := range []*client{zero, primary} {
		from.tell("request patient 1 wait" + strings.Repeat(" ", room))
		handling()
		one.signal(syscall.SIGKILL)
		from.expectResult("absent")
		from.expect("request patient 0 who", zero.name)

		starting()()
		one = s.worker(1)
		from.expect("request patient 1 who", one.name)
	}
}

func TestMessageToAWorkerThatIsDownIsReportedLost(t *testing.T) {
	s := start(t, cluster.ProcessMode)
	zero, one := s.worker(0), s.worker(1)
	booting := s.gate("boot")
	one.signal(syscall.SIGKILL)
	booting()
	zero.expect("request patient 1 who", "absent")
	zero.expect("send patient 1 anything", "ok")
	s.process.AwaitLog(`a message was lost.*worker 1 is down`)
	zero.expect("broadcast patient all news", "ok")
	s.process.AwaitLog(zero.name + " got news")
}

func TestBroadcastReachesStartingAndDrainingWorkers(t *testing.T) {
	s := start(t, cluster.ProcessMode)
	old, primary := []*client{s.worker(0), s.worker(1)}, s.primary()
	starting := s.gate("start")
	primary.tell("reload")
	first, second := starting(), starting()
	old[0].expect("broadcast patient all early", "ok")
	old[0].expect("request patient 1 who", old[1].name) // which still serves
	first()
	second()
	primary.expectResult("ok")

	fresh := []*client{s.worker(0), s.worker(1)}
	s.process.AwaitLogs("is draining", 2)
	old[0].expect("request patient 1 who", fresh[1].name)
	fresh[0].expect("broadcast patient all late", "ok")
	for _, w := range append(old, fresh...) {
		s.process.AwaitLog(w.name + " got early")
		s.process.AwaitLog(w.name + " got late")
	}
}

func TestScalingChangesWhoCanBeAddressed(t *testing.T) {
	s := start(t, cluster.ProcessMode)
	zero, primary := s.worker(0), s.primary()
	primary.expect("scale to 3", "ok")
	for _, to := range []int{cluster.ToPrimary, 0, 1, 2} {
		primary.expect(fmt.Sprint("request patient ", to, " size"), "3")
	}
	two := s.worker(2)
	zero.expect("request patient 2 who", two.name)

	primary.expect("scale to 1", "ok")
	primary.expect("request patient 0 size", "1")
	zero.expect("request patient 2 who", "absent")
	two.expect("request patient 0 who", zero.name) // it is draining
}
