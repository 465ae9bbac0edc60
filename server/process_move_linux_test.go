package server_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/rig"
)

// onEachTransport runs test with a listener "http" on both drivers, and on a Unix socket.
func onEachTransport(t *testing.T, r release, test func(*processSite)) {
	onBothDrivers(t, r, test)
	r.Listeners = []releaseListener{{Name: "http", Address: "unix:http.sock"}}
	processRun(t, "unix", r, test)
}

func TestReloadMovesIdleConnectionsWithTheirListenerAndAddresses(t *testing.T) {
	listeners := append(named("http", "http 2", "proxied"), releaseListener{Name: "http 3", Address: "unix:http.sock"})
	onBothDrivers(t, release{Workers: 2, Listeners: listeners}, func(s *processSite) {
		before := map[*httpWire]servedBy{}
		for _, c := range []*httpWire{
			s.connect("http"), s.connect("http 2"), s.connect("http 3"), s.connect("proxied").send("PROXY UNKNOWN\r\n"),
			s.connect("proxied").send("PROXY TCP4 192.0.2.1 192.0.2.2 1111 2222\r\n"),
			s.connect("proxied").send("PROXY TCP6 2001:db8::1 2001:db8::2 1111 2222\r\n"),
		} {
			before[c] = c.who()
		}
		silent := s.connect("http")
		for range 2 { // what was passed on must be passed on again
			old := s.workers(cluster.WorkerServing)
			s.reload()
			s.wantCleanExit(old...)
			for c, who := range before {
				c.wantMoved(who)
			}
		}
		silent.wantAlive()
	})
}

func TestReloadMovesAConnectionWhosePROXYHeaderComesLate(t *testing.T) {
	s := processStart(t, release{Listeners: named("proxied", "stubborn")})
	c := s.connect("proxied").send("PROXY TCP4 192.0.2.1 ")
	old, witness := s.workers(cluster.WorkerServing)[0], s.connectTCP("stubborn")
	s.reload()
	s.wantNext(witness.in, "draining\n") // so the older connection has been warned too
	witness.Close()
	c.send("192.0.2.2 1111 2222\r\n"+httpPost("/echo", "in the same read")).want(http.StatusOK, "in the same read")
	s.wantCleanExit(old)
	c.wantMoved(servedBy{old, "proxied", "192.0.2.2:2222", "192.0.2.1:1111"})
}

func TestReloadFinishesARequestAndThenMovesItsConnection(t *testing.T) {
	onEachTransport(t, release{}, func(s *processSite) {
		before := map[*httpWire]servedBy{}
		for _, path := range []string{"/echo", "/std/echo"} {
			c := s.connect("http")
			before[c] = c.who()
			c.beginUpload(path).send("la")
		}
		old := s.beginReload()
		for c, who := range before {
			s.equal("Connection: close", c.send("te"+httpHead("GET /who")).want(http.StatusOK, "late").Close, false)
			s.equal("the next request stayed", c.servedBy().PID == old, false)
			c.wantMoved(who)
		}
		s.wantCleanExit(old)
	})
}

func TestReloadMovesHalfARequestHead(t *testing.T) {
	onEachTransport(t, release{}, func(s *processSite) {
		head := httpHead("GET /who", "Padding: "+strings.Repeat("x", 20<<10))
		cuts := map[*httpWire]int{}
		for _, cut := range []int{1, 12, len(head) / 2, len(head) - 1} {
			c := s.connect("http").send(httpHead("GET /hello") + head[:cut])
			c.want(http.StatusOK, "hello")
			cuts[c] = cut
		}
		old := s.beginReload()
		s.wantCleanExit(old)
		for c, cut := range cuts {
			s.equal("listener", c.send(head[cut:]).servedBy().Listener, "http")
		}
	})
}

func TestReloadFinishesAHeadThatIsTooLongToMove(t *testing.T) {
	s := processStart(t, release{})
	head, c := httpHead("GET /hello", "Padding: "+strings.Repeat("x", 60<<10)), s.connect("http")
	before := c.who()
	c.send(head[:50<<10])
	s.beginReload()
	c.send(head[50<<10:]).want(http.StatusOK, "hello")
	s.wantCleanExit(before.PID)
	c.wantMoved(before)
}

func TestReloadKeepsADeepPipelineInOrder(t *testing.T) {
	onEachTransport(t, release{}, func(s *processSite) {
		body := func(i int) string { return httpPayload()[i%1000:][:i*i%5000] }
		c, reloaded, sent := s.connect("http"), make(chan error, 1), make(chan int, 500)
		before := c.who()
		go func() { reloaded <- s.tryReload() }()
		go func() {
			defer close(sent)
			for i, left := 0, 2*cap(sent); left > 0; i++ {
				left -= len(reloaded)
				request := httpPost([]string{"/echo", "/std/echo"}[i%2], body(i))
				if i%3 == 1 && body(i) != "" {
					request = httpHead("POST /echo", httpChunked) + httpChunk(body(i)) + httpChunk("")
				}
				_, _ = io.WriteString(c, request) // its reply would be missed
				select {
				case sent <- i:
				case <-s.Context().Done():
					return
				}
			}
		}()
		for i := range sent {
			c.want(http.StatusOK, body(i))
		}
		s.Must(rig.Receive(s, reloaded))
		s.wantCleanExit(before.PID)
		c.wantMoved(before)
	})
}

func TestReloadMovesASlowReaderOnceItHasItsResponse(t *testing.T) {
	t.Parallel()
	test := func(s *processSite) {
		c := s.connect("http")
		before := c.who()
		reply := c.send(httpHead("GET /large")).head()
		s.beginReload()
		c.send(httpPost("/echo", "behind"))
		s.equal("the body is whole", s.finish(reply).text == strings.Repeat(httpPayload(), largeReply), true)
		c.want(http.StatusOK, "behind")
		s.wantCleanExit(before.PID)
		c.wantMoved(before)
	}
	t.Run("its handler awaits", func(t *testing.T) { onEachTransport(t, release{}, test) })
	t.Run("its handler has returned", func(t *testing.T) {
		onEachTransport(t, release{Watermarks: backpressure.Watermarks{High: 2 * largeReply * len(httpPayload())}}, test)
	})
}

func TestReloadEndsEventStreamsCleanlyAndMovesTheirConnections(t *testing.T) {
	onBothDrivers(t, release{}, func(s *processSite) {
		loop, std := s.connect("http"), s.connect("http")
		before := map[*httpWire]servedBy{loop: loop.who(), std: std.who()}
		streams := []httpReply{loop.send(httpHead("GET /events")).head(), std.send(httpHead("GET /std/events")).head()}
		s.reload()
		for _, stream := range streams {
			s.equal("events", s.finish(stream).text, "data: first\n\n")
		}
		s.wantCleanExit(before[loop].PID)
		for c, who := range before {
			c.wantMoved(who)
		}
	})
}

func TestMoveDoesNotRestartATimeout(t *testing.T) {
	// The new workers would wait for longer than the client does.
	s := processStart(t, release{IdleTimeout: 2 * time.Second, HeaderTimeout: 2 * time.Second})
	s.deploy(func(r *release) { r.IdleTimeout, r.HeaderTimeout = time.Hour, time.Hour })
	idle, slow := s.connect("http"), s.connect("http")
	idle.wantAlive()
	slow.send(httpHead("GET /hello")+"GET /he").want(http.StatusOK, "hello")
	s.reload()
	idle.wantEOF()
	slow.wantLast(http.StatusRequestTimeout)
}

func TestConnectionThatMovesAfterAResponseHasTheWholeIdleTimeout(t *testing.T) {
	s := processStart(t, release{HeaderTimeout: 1500 * time.Millisecond})
	c := s.connect("http").beginUpload("/echo")
	old := s.beginReload()
	c.send("late").want(http.StatusOK, "late")
	s.wantCleanExit(old)
	s.connect("http").wantEOF() // by which the header timeout has passed
	c.wantAlive()
}

func TestScalingDownMovesConnectionsToTheWorkersThatStay(t *testing.T) {
	s := processStart(t, release{Workers: 3})
	workers, conns := s.workers(cluster.WorkerServing), []*httpWire{}
	for used := map[int]bool{}; len(used) < len(workers); {
		conns = append(conns, s.connect("http"))
		used[conns[len(conns)-1].who().PID] = true
	}
	_, err := s.command(controlsock.Request{Command: controlsock.Scale, Workers: 1})
	s.Must(err)
	s.wantCleanExit(workers[1:]...)
	for _, c := range conns {
		s.equal("worker", c.who().PID, workers[0])
	}
}

func TestReloadMovesThousandsOfConnectionsAtOnce(t *testing.T) {
	onBothDrivers(t, release{Workers: 2, HeaderTimeout: time.Hour}, func(s *processSite) {
		address, old, conns := s.address("http"), s.workers(cluster.WorkerServing), make([]*httpWire, 3000)
		for i := range conns {
			conns[i] = s.dialTo(address).send(httpHead("GET /hello") + "GET /who"[:i%2*8])
		}
		for _, c := range conns {
			c.want(http.StatusOK, "hello")
		}
		s.reload()
		s.wantCleanExit(old...)
		for i, c := range conns {
			c.send(httpHead("GET /who")[i%2*8:])
		}
		for _, c := range conns {
			if who := c.servedBy(); slices.Contains(old, who.PID) || who.Remote != fmt.Sprint(c.LocalAddr()) {
				s.Fatalf("the client at %v got %+v", c.LocalAddr(), who)
			}
		}
	})
}
