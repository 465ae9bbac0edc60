package server_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// wantLongestIdleToMakeWay fills a limit of four, of which each worker has a part.
func wantLongestIdleToMakeWay(dial func() *httpWire) {
	var idle []*httpWire
	for range 4 {
		idle = append(idle, dial())
		idle[len(idle)-1].wantAlive()
	}
	idle = []*httpWire{idle[1], idle[3], idle[0], idle[2]}
	for _, c := range idle {
		time.Sleep(300 * time.Millisecond) // more than a survey's answers can lie apart
		c.wantAlive()
	}
	for _, c := range idle[:2] {
		dial().wantAlive()
		c.wantEOF()
	}
	for _, c := range idle[2:] {
		c.wantAlive()
	}
}

func TestLongestIdleConnectionMakesWay(t *testing.T) {
	for _, policy := range []cluster.Policy{cluster.RoundRobin, cluster.Kernel} {
		t.Run(string(policy), func(t *testing.T) {
			rig.Each(t, func(r *rig.Rig) {
				s, turn := balanceStart(r, server.Config{MaxConnections: 4, Policy: policy}, nil), 0
				wantLongestIdleToMakeWay(func() *httpWire {
					turn++
					return []func() *httpWire{s.dialPlain, s.dialPlain, s.secure}[turn%3]()
				})
				_, displaced := s.counted()
				s.equal("connections that made way", displaced, int64(2))
			})
		})
	}
}

func TestNothingMakesWayUnlessItIsIdleAndAClientWaits(t *testing.T) {
	balanceVirtual(t, server.Config{MaxConnections: 5, HeaderTimeout: time.Hour, BodyTimeout: time.Hour}, func(s *tlsSite) {
		silent, inHead, inBody, unread, chatty := s.dialPlain(), s.dialPlain(), s.dialPlain(), s.dialPlain(), s.dialPlain()
		for _, c := range []*httpWire{inHead, inBody, unread, chatty} {
			c.wantAlive()
		}
		time.Sleep(10 * time.Second)
		inHead.send("GET /hello HTTP/1.1\r\n")
		inBody.send(httpHead("POST /echo", httpLength(4)) + "la")
		unread.send(httpHead("GET /hello"))
		chatty.wantAlive()

		late := s.dialPlain().send(httpHead("GET /hello"))
		for range 10 {
			time.Sleep(400 * time.Millisecond)
			chatty.wantAlive()
		}
		chatty.send("\r\n") // which begins no request
		late.want(http.StatusOK, "hello")
		chatty.wantEOF()

		silent.wantAlive()
		inHead.send("Host: test\r\n\r\n").want(http.StatusOK, "hello")
		inBody.send("te").want(http.StatusOK, "late")
		unread.want(http.StatusOK, "hello")
	})
}

func TestRequestThatHasArrivedUnseenKeepsItsConnection(t *testing.T) {
	late := sim.Faults{Delay: 1, MaxDelay: 300 * time.Millisecond}
	rig.Simulate(t, rig.Seed(t), late, func(r *rig.Rig) {
		s := balanceStart(r, server.Config{MaxConnections: 2}, nil)
		for _, dial := range []func() *httpWire{s.dialPlain, s.secure} {
			oldest, younger := dial(), dial()
			oldest.wantAlive()
			younger.wantAlive()
			time.Sleep(time.Second)
			oldest.send(httpHead("GET /hello"))
			newcomer := s.dialPlain()
			oldest.want(http.StatusOK, "hello")
			younger.wantEOF()
			oldest.Close()
			newcomer.Close()
			time.Sleep(time.Second)
		}
	})
}

func TestAtAListenersOwnLimitOnlyItsConnectionsMakeWay(t *testing.T) {
	balanceVirtual(t, server.Config{}, func(s *tlsSite) {
		s.plain.SetMaxConnections(4)
		other := s.secure()
		other.wantAlive()
		wantLongestIdleToMakeWay(s.dialPlain)
		other.wantAlive()
	})
}

func TestCrowdAtTheLimitIsLetInWithoutDelay(t *testing.T) {
	const limit = 200
	balanceVirtual(t, server.Config{MaxConnections: limit}, func(s *tlsSite) {
		for range limit {
			s.dialPlain().wantAlive()
		}
		time.Sleep(time.Second)
		began, crowd := time.Now(), make([]*httpWire, limit/2)
		for i := range crowd {
			crowd[i] = s.dialPlain().send(httpHead("GET /hello"))
		}
		for _, c := range crowd {
			c.want(http.StatusOK, "hello")
		}
		s.equal("the wait", time.Since(began).Truncate(50*time.Millisecond), time.Duration(0))
		time.Sleep(time.Second)
		s.equal("open connections", s.plain.Connections(), limit)
	})
}
