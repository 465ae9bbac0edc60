package server_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

// It also fails on a release of Go whose tls.Conn has other fields than package tlsstream knows.
func TestIdleTLSConnectionIsSmallAfterAnUpload(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		if r.Driver != string(reactor.Epoll) {
			r.Skip("only epoll promises this")
		}
		const connections, most = 200, 8 << 10
		s, body := tlsStart(r, server.Config{}, nil), httpPayload()[:64<<10]
		before := rig.LiveHeap()
		for i := range connections {
			cfg := s.cert.Client()
			cfg.MaxVersion = []uint16{tls.VersionTLS12, tls.VersionTLS13}[i%2]
			s.wire(s.shake(s.ln.Addr(), cfg)).send(httpPost("/echo", body)).want(http.StatusOK, body) // only the socket is kept
		}
		if each := (rig.LiveHeap() - before) / connections; each > most {
			r.Errorf("each holds %d bytes", each)
		}
	})
}

// cutShort withholds the last byte of a large write.
type cutShort struct{ net.Conn }

func (c cutShort) Write(p []byte) (int, error) {
	if len(p) < 8<<10 {
		return c.Conn.Write(p)
	}
	_, err := c.Conn.Write(p[:len(p)-1])
	return len(p), err
}

func TestUnfinishedTLSRecordsAreCountedAndTheirPeersEvicted(t *testing.T) {
	useBudget(t, 1<<20)
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		const stalled, record = 60, 12 << 10
		s := tlsStart(r, server.Config{HeaderTimeout: time.Hour}, nil)
		cfg := s.cert.Client()
		cfg.DynamicRecordSizingDisabled = true
		for range stalled {
			_, err := io.WriteString(tls.Client(cutShort{s.Dial(s.ln.Addr())}, cfg), httpPayload()[:record])
			s.Must(err)
		}
		time.Sleep(time.Second)
		if used, _ := backpressure.MemoryUse(); used < stalled*record {
			r.Errorf("%d bytes are counted", used)
		}
		time.Sleep(10 * time.Second)
		if used, limit := backpressure.MemoryUse(); used > limit/4*3 || s.ln.Connections() == stalled {
			r.Errorf("%d connections still hold %d bytes", s.ln.Connections(), used)
		}
		s.secure().wantAlive()
	})
}

func TestWaitingRequestsAreCountedButLeaveRoomForOthers(t *testing.T) {
	const limit = 8 << 20
	useBudget(t, limit)
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		gate := s.gate()
		s.handle("/wait", gate.before(httpHello))
		var waiting []*httpWire
		for _, step := range []struct{ requests, counted int }{{64, 64 * 12 << 10}, {640, limit / 4}} {
			for len(waiting) < step.requests {
				waiting = append(waiting, s.dial(httpHead("GET /wait")))
				gate.awaitHandler()
			}
			time.Sleep(time.Second)
			used, _ := backpressure.MemoryUse()
			s.equal("bytes counted", used, int64(step.counted))
		}
		s.dial(httpPost("/echo", httpPayload())).want(http.StatusOK, httpPayload())
		gate.open()
		for _, c := range waiting {
			c.want(http.StatusOK, "hello")
		}
		time.Sleep(time.Second)
		used, _ := backpressure.MemoryUse()
		s.equal("bytes counted afterwards", used, int64(0))
	})
}

func TestRequestsAreRefusedWhileWaitingOnesHoldTwiceTheBudget(t *testing.T) {
	budget.SetProcesses(1 << 30) // which makes the default smaller still
	defer budget.SetProcesses(1)
	useBudget(t, 1<<20)
	httpVirtual(t, server.Config{NeverShed: []string{"/echo"}}, func(s *httpSite) {
		gate := s.gate()
		s.handle("/wait", gate.before(httpHello))
		var waiting []*httpWire
		for range 192 { // the first whole group past 2 MiB
			waiting = append(waiting, s.dial(httpHead("GET /wait")))
			gate.awaitHandler()
		}
		time.Sleep(time.Second)
		s.equal("status", s.dial(httpHead("GET /hello")).reply().StatusCode, http.StatusServiceUnavailable)
		s.dial(httpPost("/echo", "exempt")).want(http.StatusOK, "exempt")
		gate.open()
		for _, c := range waiting {
			c.want(http.StatusOK, "hello")
		}
		time.Sleep(time.Second)
		s.dial("").wantAlive()
	})
}
