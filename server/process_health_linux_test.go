package server_test

import (
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
)

func TestReadinessFollowsTheProgramsChecksAndKeepsTheirErrorsToTheLog(t *testing.T) {
	inBothModes(t, release{}, func(s *processSite) {
		c := s.connect("http")
		c.send(httpHead("GET /readyz")).want(http.StatusOK, "ok\n")
		s.touch(outageFile)
		c.send(httpHead("GET /readyz")).want(http.StatusServiceUnavailable, "check 1 failed\n")
		s.primary.AwaitLog("a readiness check failed.*the database is down")
		s.equal("liveness", c.statusOf("/livez"), http.StatusOK)
		s.Must(os.Remove(s.path(outageFile)))
		s.equal("readiness", c.statusOf("/readyz"), http.StatusOK)
	})
}

func TestReadinessFailsOnEveryWorkerWhileTheDrainDelayServesOn(t *testing.T) {
	inBothModes(t, release{Workers: 2, DrainDelay: time.Hour}, func(s *processSite) {
		s.stop()
		// Connections are dealt in turn, so these reach both loops too.
		for n, seen := 0, map[int]bool{}; n < 4 || s.release.Mode == cluster.ProcessMode && len(seen) < 2; n++ {
			c := s.connect("http")
			s.Eventually("readiness fails", func() bool { return c.statusOf("/readyz") == http.StatusServiceUnavailable })
			s.equal("liveness", c.statusOf("/livez"), http.StatusOK)
			s.equal("Connection: close", c.send(httpPost("/echo", "still")).want(http.StatusOK, "still").Close, false)
			seen[c.who().PID] = true
		}
	})
}

func TestReadinessHoldsThroughAReload(t *testing.T) {
	s := processStart(t, release{DrainDelay: time.Hour, Listeners: named("http", "https")})
	plain, secure, reloaded := s.connect("http"), s.connectTLS("https", s.cert.Client()), make(chan error, 1)
	old := secure.who().PID
	go func() { reloaded <- s.tryReload() }()
	s.Eventually("the old worker has given its last answer", func() bool {
		plain.send(httpHead("GET /readyz")).want(http.StatusOK, "ok\n")
		return secure.send(httpHead("GET /readyz")).want(http.StatusOK, "ok\n").Close
	})
	s.Must(<-reloaded)
	secure.wantEOF()
	s.wantCleanExit(old)
	s.equal("readiness", plain.statusOf("/readyz"), http.StatusOK)
}

func TestLivenessFailsWhileAnotherLoopIsStuckAndRecovers(t *testing.T) {
	s := processStart(t, release{Mode: cluster.WorkerMode, Workers: 2, HangTimeout: 200 * time.Millisecond})
	s.touch(blockFile)
	stuck := s.connect("http").send(httpHead("GET /block"))
	s.Eventually("liveness fails", func() bool {
		c := s.connect("http")
		defer c.Close()
		// One that came before the stall may be on the stuck loop.
		s.Must(c.SetReadDeadline(time.Now().Add(time.Second)))
		_, err := c.send(httpHead("GET /livez")).in.Peek(1)
		return err == nil && c.head().StatusCode == http.StatusServiceUnavailable
	})
	s.Must(os.Remove(s.path(blockFile)))
	stuck.want(http.StatusOK, "hello")
	s.Eventually("liveness recovers", func() bool { return stuck.statusOf("/livez") == http.StatusOK })
}
