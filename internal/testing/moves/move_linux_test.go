package moves

import (
	"crypto/tls"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
)

func TestStateAndAddressesMoveBetweenTwoBuildsWithoutOpenOrClose(t *testing.T) {
	eachDriver(t, Settings{Workers: 2}, func(s *site) {
		clients := s.connectEach(append(slices.Clip(stateful), kind{"tcp", "proxied"}))
		web, who := s.connectEach([]kind{plainHTTP, secureHTTP}), map[*client]string{}
		for _, c := range clients {
			c.ask("fault restore awaits")
			who[c] = c.ask("who").text
		}
		equal(s, "the proxied address", who[clients[4]], "192.0.2.7:1000")
		equal(s, "the address and subprotocol", who[clients[2]], clients[2].LocalAddr().String()+"chat")
		for range 3 {
			s.reload()
			for _, c := range clients {
				c.write(c.frame("who"))
				c.wantMoved(who[c])
			}
			for _, c := range web {
				c.wantAlive()
			}
		}
		s.wantMoves(cluster.Moves{Moved: 3 * 7})
		equal(s, "calls of Close", strings.Count(s.primary.Logged(), "closed "), 0)
		for _, c := range clients {
			c.Close()
		}
		s.primary.AwaitLogs(`closed \S+ in release 2`, len(clients))
		s.wantNoComplaint()
	})
}

func TestForwardedAddressMovesOnAUnixSocket(t *testing.T) {
	eachDriver(t, Settings{}, func(s *site) {
		const want = "192.0.2.7:0chat"
		c := s.connect(kind{"ws", "unix"})
		equal(s, "the address and subprotocol", c.ask("who").text, want)
		for range 2 {
			s.reload()
			c.write(c.frame("who"))
			c.wantMoved(want)
		}
	})
}

func TestPartOfAFrameMovesWhateverItsSize(t *testing.T) {
	eachDriver(t, Settings{}, func(s *site) {
		clients := s.connectEach(stateful)
		for _, size := range []int{1, 3 << 20} {
			text := string(slices.Repeat(Filler(size), size>>15+1)[:size])
			frames := map[*client][]byte{}
			for _, c := range clients {
				frames[c] = c.frame("echo " + text)
				c.write(frames[c][:len(frames[c])-2])
			}
			s.reload()
			for c, frame := range frames {
				c.write(frame[len(frame)-2:])
				c.wantMoved(text)
			}
		}
	})
}

func TestFragmentedMessageMovesBetweenAnyTwoFragments(t *testing.T) {
	eachDriver(t, Settings{}, func(s *site) {
		clients, long := s.connectEach([]kind{plainWS, secureWS}), strings.Repeat("é", 400_000)
		for _, piece := range [][]byte{fragment(ws.OpText, false, ""), fragment(ws.OpContinuation, false, "echo "+long+"\xc3")} {
			for _, c := range clients {
				c.write(append(slices.Clip(piece), fragment(ws.OpPing, true, "handled")...))
				equal(s, "the pong", c.next(), "handled")
			}
			s.reload()
		}
		for _, c := range clients {
			c.write(fragment(ws.OpContinuation, true, "\xa9"))
			c.wantMoved(long + "é")
		}
	})
}

func TestClientThatDoesNotReadMovesWithItsOutputAndTheFramesBehindThat(t *testing.T) {
	const flood = 250 // 8 MB, which is more than the kernel takes
	eachDriver(t, Settings{}, func(s *site) {
		clients := s.connectEach(stateful)
		for _, c := range clients {
			c.write(slices.Concat(c.frame(fmt.Sprint("flood ", flood)), c.frame("echo behind")))
			equal(s, "the first frame", c.next(), string(Filler(0)))
		}
		s.reload()
		s.reload()
		s.reload()
		for _, c := range clients {
			for i := 1; i < flood; i++ {
				equal(s, fmt.Sprint(c.kind, "'s frame ", i), c.next(), string(Filler(i)))
			}
			equal(s, "the release that flooded", c.reply().release, 1)
			c.wantMoved("behind")
		}
		s.wantNoComplaint()
	})
}

func TestHandlerThatAlwaysHasAnotherFrameMoves(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{})
	const frames = 30_000 // far more than it handles in the time of a reload
	c := s.connect(plainTCP)
	c.write(slices.Repeat(c.frame("slow x"), frames))
	s.beginReload()
	for c.reply().release == 1 {
		if c.count == frames {
			t.Fatal("it stayed until its input ran out")
		}
	}
}

func TestIdleTimeGoesOnAcrossMoves(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{IdleTimeout: time.Second})
	c := s.connect(plainTCP)
	// If a move began the wait or its count afresh, reloads at this pace would keep it from ever reaching 2.
	heard := make(chan string, 1)
	go func() {
		text, err := c.receive()
		for err == nil && !strings.HasPrefix(text, "2 ") {
			text, err = c.receive()
		}
		heard <- fmt.Sprint(strings.HasSuffix(text, "idle"), err)
	}()
	for len(heard) == 0 {
		s.reload()
	}
	equal(s, "the second call of Idle", <-heard, "true <nil>")
}

// A WebSocket whose pong arrives then would otherwise be closed for not answering its ping.
func TestInputThatArrivesWhileRestoreAwaitsEndsTheIdleTime(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{IdleTimeout: time.Second, PauseAt: "old sending"})
	c := s.connect(secureTCP)
	nextEndingIn := func(suffix string) (text string) {
		for !strings.HasSuffix(text, suffix) {
			text = c.next()
		}
		return text
	}
	c.write(c.frame("fault restore awaits"))
	nextEndingIn("restore awaits")
	nextEndingIn("idle")
	s.beginReload()
	s.primary.AwaitLog("pausing")
	c.write(c.frame("echo awake"))
	s.resume()
	nextEndingIn("awake")
	equal(s, "the next call of Idle", nextEndingIn("idle"), "1 2 0 idle")
}

func TestFailureToSaveOrRestoreClosesGracefullyAndIsLogged(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string]struct {
		log           string
		code, closeIn int // the release that calls Close, if any
	}{
		"save fails":      {"could not be saved.*the test's own error", 1001, 1},
		"save panics":     {"could not be saved.*the test's own panic", 1001, 1},
		"save awaits":     {"could not be saved", 1001, 1},
		"too large":       {"could not be saved.*1048577 bytes, and the limit is 1048576", 1001, 1},
		"unknown version": {"could not be restored.*given version 3: an unknown version", 1001, 0},
		"restore panics":  {"could not be restored.*the test's own panic", 1001, 0},
		"restore closes":  {"could not be restored.*log in again", 4000, 0},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			s := start(t, Settings{DrainTimeout: time.Hour})
			clients, bystander := s.connectEach(stateful), s.connect(plainWS)
			for _, c := range clients {
				c.ask("fault " + fault)
			}
			s.beginReload()
			for _, c := range clients {
				c.wantGracefulEnd(want.code)
			}
			s.awaitExits()
			bystander.wantAlive()
			s.primary.AwaitLogs(want.log, len(clients))
			s.wantMoves(cluster.Moves{Moved: 1, Closed: len(clients)})
			s.primary.AwaitLog("a worker exited")
			equal(s, "calls of Close", strings.Count(s.primary.Logged(), " in release "), want.closeIn*len(clients))
			equal(s, "the state is in the log", strings.Contains(s.primary.Logged(), "confidential"), false)
		})
	}
}

func TestReleaseWithoutThatWebSocketHandlerClosesGracefully(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{SocketName: "before"})
	c := s.connect(secureWS)
	s.SocketName = "after"
	s.reload()
	c.wantGracefulEnd(1001)
	s.primary.AwaitLog(`could not be restored.*no handler for websocket named .*before`)
}

func TestTLSThatCannotMoveEndsGracefullyWithoutWaitingForTheDrainTimeout(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{DrainTimeout: time.Hour})
	older := func(cfg *tls.Config) { cfg.MaxVersion = tls.VersionTLS12 }
	clients := []*client{s.connect(secureTCP, older), s.connect(secureWS, older), s.connect(kind{"tcp", "staying"})}
	web := s.connect(secureHTTP, older)
	s.beginReload()
	for _, c := range clients {
		c.wantGracefulEnd(1001)
	}
	_, err := web.in.ReadByte()
	equal(s, "HTTP's end", err, io.EOF)
	s.wantMoves(cluster.Moves{Closed: 4})
	s.wantNoComplaint()
}

func TestConnectionsWaitInTheOldWorkerUntilTheNewHasRoom(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{DrainTimeout: time.Hour})
	clients := s.connectEach([]kind{secureTCP, secureWS})
	s.MaxConnections = 1
	s.beginReload()
	s.Eventually("one has moved", func() bool {
		slices.Reverse(clients)
		return clients[0].ask("echo").release == 2
	})
	equal(s, "the other's release", clients[1].ask("echo").release, 1)
	clients[0].Close()
	s.awaitExits()
	clients[1].wantAlive()
}

func TestScalingDownAndMaxMemoryMoveConnectionsToo(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{Workers: 2, MaxMemory: 200 << 20})
	clients := s.connectEach(slices.Concat(stateful, stateful))
	s.ask(controlsock.Request{Command: controlsock.Scale, Workers: 1})
	s.awaitExits()
	only := s.status().Workers[0].PID
	for _, c := range clients {
		equal(s, "the worker", c.ask("echo").pid, only)
	}
	clients[0].ask("grow")
	for _, c := range clients {
		s.Eventually("it has left the swollen worker", func() bool { return c.ask("echo").pid != only })
	}
	s.wantMoves(cluster.Moves{Moved: len(clients) * 3 / 2})
}
