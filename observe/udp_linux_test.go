package observe_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
)

func (s *service) dialUDP() net.Conn {
	addr, err := net.ResolveUDPAddr("udp", s.process.AwaitLog(`datagrams go to (\S+)\n`)[1])
	s.Must(err)
	return s.DialUDP(addr)
}

func (s *service) sendUDP(client net.Conn, datagram string) {
	_, err := client.Write([]byte(datagram))
	s.Must(err)
}

func TestUDPCountsOutlastReloads(t *testing.T) {
	inBothModes(t, func(s *service) {
		client := s.dialUDP()
		for range 2 {
			s.sendUDP(client, "far too large")
			s.sendUDP(client, "hello")
			_, err := client.Read(make([]byte, 16))
			s.Must(err)
			if s.mode == cluster.ProcessMode {
				s.order(controlsock.Reload, 0)
			}
		}
		s.await(fmt.Sprintf("rota_udp_sent_total{socket=%q}", client.RemoteAddr()), 2).want(s, map[string]float64{
			"rota_udp_received_total": 4, "rota_udp_dropped_total": 2, `rota_udp_dropped_total{reason="too_large"}`: 2, "rota_udp_pending": 0,
		})
	})
}

func TestKernelDropsAreCountedOnceAcrossWorkers(t *testing.T) {
	const sent = 500
	s := startService(t, cluster.ProcessMode)
	client := s.dialUDP()
	s.sendUDP(client, "hello")
	_, err := client.Read(make([]byte, 16)) // so its worker has set the small buffer
	s.Must(err)
	frozen := []int{s.signal(0, syscall.SIGSTOP), s.signal(1, syscall.SIGSTOP)}
	for _, pid := range frozen {
		s.Eventually("it has stopped", func() bool {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			return strings.Contains(string(status), "(stopped)")
		})
	}
	for range sent {
		s.sendUDP(client, "hello")
	}
	for _, pid := range frozen {
		s.Must(syscall.Kill(pid, syscall.SIGCONT))
	}
	s.order(controlsock.Reload, 0)
	s.Eventually("each was read or counted as dropped", func() bool {
		all := s.scrape()
		dropped := all.sum(`rota_udp_dropped_total{reason="kernel"}`)
		return dropped > 0 && dropped+all.sum("rota_udp_received_total") == 1+sent
	})
}
