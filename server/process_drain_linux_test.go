package server_test

// These are the connections that a reload or a stop has to end.

import (
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
)

func TestReloadClosesWhatCannotMoveGracefully(t *testing.T) {
	onBothDrivers(t, release{Listeners: named("http", "https", "echo", "foreign")}, func(s *processSite) {
		idle, busy := s.connectTLS("https", s.cert.Client()), s.connectTLS("https", s.cert.Client()).beginUpload("/echo")
		idle.wantAlive()
		foreign, raw := s.connect("foreign").beginUpload("/echo"), s.connectTCP("echo")
		socket := s.connect("http").send(httpHead("GET /ws", "Connection: Upgrade", "Upgrade: websocket",
			"Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="))
		s.equal("status", socket.head().StatusCode, http.StatusSwitchingProtocols)
		old := s.beginReload()

		frame := make([]byte, 4)
		_, err := io.ReadFull(socket.in, frame)
		s.Must(err)
		s.equal("a close frame with 1001", string(frame[:1])+string(frame[2:]), "\x88\x03\xe9")
		socket.Close()
		idle.wantEOF()
		raw.wantEOF()
		busy.send("late").wantLast(http.StatusOK)
		foreign.send("late").wantLast(http.StatusOK)
		s.wantCleanExit(old)
		s.equal("the old worker answered", s.connect("foreign").who().PID == old, false)
	})
}

func TestReloadSendsHTTP2AGoAwayAndFinishesItsStreams(t *testing.T) {
	s := processStart(t, release{Listeners: named("http", "https")})
	h2 := &h2Site{tlsSite: &tlsSite{httpSite: s.httpSite}}
	h2.client = h2.clientFor(s.address("https"), s.cert.Client())
	large, events := h2.open(h2.request(http.MethodGet, "/large", nil)), h2.open(h2.request(http.MethodGet, "/events", nil))
	first := h2.get("/who").text
	old := s.beginReload()
	s.equal("events", s.finish(events).text, "data: first\n\n")
	// Only a GOAWAY makes the client leave a connection that is open.
	s.Eventually("the client has a new connection", func() bool { return h2.get("/who").text != first })
	s.equal("length", len(s.finish(large).text), largeReply*len(httpPayload()))
	s.wantCleanExit(old)
}

func TestReloadSpreadsItsWarningsAndGivesEachOnce(t *testing.T) {
	const spread, clients = time.Second, 10
	s := processStart(t, release{DrainSpread: spread, Listeners: named("http", "stubborn")})
	var conns []*httpWire
	for range clients {
		conns = append(conns, s.connectTCP("stubborn"))
	}
	warned, began := make(chan time.Time, clients), time.Now()
	s.reload()
	for _, c := range conns {
		go func() {
			_, _ = c.in.Peek(1) // the next read reports it
			warned <- time.Now()
		}()
	}
	for i := range clients {
		if after, least := rig.Receive(s, warned).Sub(began), spread*time.Duration(i)/clients-spread/20; after < least {
			s.Errorf("warning %d came after %v, which is less than %v", i, after, least)
		}
	}
	s.stop() // which warns whoever has not been
	s.Eventually("the new worker has gone", func() bool {
		return len(s.workers(cluster.WorkerDraining)) == 1 && s.workers(cluster.WorkerServing) == nil
	})
	for _, c := range conns {
		s.wantNext(c.in, "draining\n")
		s.Must(c.wantEcho().CloseWrite())
		c.wantEOF()
	}
	s.wantCleanStop()
}

func TestListenerHasItsOwnDrainTimeout(t *testing.T) {
	r := release{DrainTimeout: time.Second, Listeners: []releaseListener{
		{Name: "stubborn short", DrainTimeout: 50 * time.Millisecond}, {Name: "stubborn"}, {Name: "stubborn long", DrainTimeout: time.Hour},
	}}
	test := func(s *processSite, drain func()) {
		short, usual, long := s.connectTCP("stubborn short"), s.connectTCP("stubborn"), s.connectTCP("stubborn long")
		began := time.Now()
		drain()
		for _, c := range []*httpWire{short, usual} {
			_, err := io.ReadAll(c.in)
			s.wantErr(err, syscall.ECONNRESET)
		}
		s.equal("the default had passed", time.Since(began) >= r.DrainTimeout, true)
		s.wantNext(long.in, "draining\n")
		long.wantEcho().Close()
		s.primary.AwaitLog("the drain timeout passed: 1 connections were aborted")
	}
	inBothModes(t, r, func(s *processSite) { test(s, s.stop) })
	processRun(t, "reload", r, func(s *processSite) { test(s, s.reload) })
}

func TestShortDrainTimeoutOfAListenerDoesNotWaitForTheDefault(t *testing.T) {
	r := release{DrainTimeout: time.Hour, Listeners: []releaseListener{{Name: "stubborn short", DrainTimeout: 50 * time.Millisecond}, {Name: "stubborn"}}}
	inBothModes(t, r, func(s *processSite) {
		short, usual := s.connectTCP("stubborn short"), s.connectTCP("stubborn")
		s.stop()
		_, err := io.ReadAll(short.in)
		s.wantErr(err, syscall.ECONNRESET)
		s.wantNext(usual.in, "draining\n")
		usual.wantEcho()
	})
}

func TestReloadsInARowCutNoRequest(t *testing.T) {
	s := processStart(t, release{})
	var uploads []*httpWire
	var pids []int
	for range 7 {
		uploads, pids = append(uploads, s.connect("http").beginUpload("/echo")), append(pids, s.workers(cluster.WorkerServing)...)
		s.reload()
	}
	s.equal("all are draining", slices.Equal(s.workers(cluster.WorkerDraining), pids), true)
	for _, c := range uploads {
		c.send("late").want(http.StatusOK, "late")
	}
	s.wantCleanExit(pids...)
}

func TestReloadBeyondMaxDrainingWaitsAndThenFailsUnlessItRaisesTheLimit(t *testing.T) {
	s := processStart(t, release{DrainTimeout: time.Hour, MaxDraining: 1, StartTimeout: 4 * time.Second})
	first := s.connect("http").beginUpload("/echo")
	s.reload()
	second, reloaded := s.connect("http").beginUpload("/echo"), make(chan error, 1)
	go func() { reloaded <- s.tryReload() }()
	first.send("late").want(http.StatusOK, "late")
	s.Must(rig.Receive(s, reloaded))

	s.wantFailedReload(s.workers(cluster.WorkerServing)[0], "still draining", "MaxDraining is 1")
	s.deploy(func(r *release) { r.MaxDraining = 2 })
	s.reload()
	second.send("late").want(http.StatusOK, "late")
}

func TestQuietConnectionsStayForTheirListenersOwnDrainTimeout(t *testing.T) {
	r := release{Listeners: []releaseListener{{Name: "echo devices", DrainTimeout: time.Hour}, {Name: "echo"}}}
	test := func(s *processSite, drain func()) {
		device, silent, usual := s.connectTCP("echo devices"), s.connectTCP("echo devices"), s.connectTCP("echo")
		drain()
		usual.wantEOF()
		time.Sleep(1500 * time.Millisecond)
		device.wantEcho().Close()
		silent.wantEcho().Close()
	}
	inBothModes(t, r, func(s *processSite) {
		test(s, s.stop)
		s.wantCleanStop()
	})
	processRun(t, "reload", r, func(s *processSite) { test(s, s.reload) })
}

func TestStopOfProcessesAnswersAKeepAliveRequestThatRacesIt(t *testing.T) {
	s := processStart(t, release{Listeners: named("http", "stubborn")})
	racing, idle, witness := s.connect("http"), s.connect("http"), s.connectTCP("stubborn")
	racing.wantAlive()
	idle.wantAlive()
	began := time.Now()
	s.stop()
	s.wantNext(witness.in, "draining\n")
	witness.Close()
	racing.send(httpPost("/echo", "late")).wantLast(http.StatusOK)
	idle.wantEOF()
	s.equal("the idle one had its grace", time.Since(began) >= time.Second, true)
	s.wantCleanStop()
}

func TestTLSSessionResumesOnEveryWorkerAndAfterAReloadButOnNoOtherListener(t *testing.T) {
	s := processStart(t, release{Workers: 2, Listeners: named("https", "https 2")})
	client := s.cert.Client()
	client.ServerName, client.ClientSessionCache = "test", tls.NewLRUClientSessionCache(1) // one entry for both listeners
	visit := func(listener string) (pid int, resumed bool) {
		c := s.connectTLS(listener, client)
		defer c.Close()
		return c.who().PID, c.Client.(*tls.Conn).ConnectionState().DidResume
	}
	visit("https")
	for seen := map[int]bool{}; len(seen) < 4; {
		pid, resumed := visit("https")
		s.equal("resumed", resumed, true)
		if !seen[pid] && len(seen) == 1 {
			s.reload()
		}
		seen[pid] = true
	}
	_, resumed := visit("https 2")
	s.equal("resumed on another listener", resumed, false)
}
