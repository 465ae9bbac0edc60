package server_test

import (
	"testing"
	"time"
)

func TestBusyConnectionsPartAcrossProcesses(t *testing.T) {
	onBothDrivers(t, release{Workers: 2, Listeners: named("proxied")}, func(s *processSite) {
		wantParted(s.Rig, func() *httpWire { return s.connect("proxied").send("PROXY TCP4 192.0.2.1 192.0.2.2 1111 2222\r\n") })
		s.stop()
		s.wantCleanStop()
	})
}

func TestBusyTLSConnectionsStayInTheirProcess(t *testing.T) {
	s := processStart(t, release{Workers: 2, Listeners: named("https")})
	pair := onOneWorker(2, func() *httpWire { return s.connectTLS("https", s.cert.Client()) })
	for _, c := range pair {
		defer c.work(time.Millisecond, 0, 1)()
	}
	s.Eventually("they have been busy for long", func() bool { return s.Failed() || pair[0].served.Load() > 300 })
	s.equal("moves", pair[0].moves.Load()+pair[1].moves.Load(), int64(0))
}

func TestLongestIdleConnectionOfAllProcessesMakesWay(t *testing.T) {
	onBothDrivers(t, release{Workers: 2, MaxConnections: 2}, func(s *processSite) {
		wantLongestIdleToMakeWay(func() *httpWire { return s.connect("http") })
	})
}
