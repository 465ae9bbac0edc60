package doctor

import (
	"fmt"

	"github.com/rota/rota/internal/metrics"
)

// socket is what the UDP sockets of one name did during the watch, in all processes.
type socket struct {
	name                   string
	received, sent, failed int64
	dropped                reasons
}

var dropRemedies = map[string]string{
	metrics.DroppedByKernel.String():      "The kernel's queue overflowed. For bursts, raise ReadBuffer and net.core.rmem_max. Otherwise make the handler cheaper, or add Workers.",
	metrics.DroppedTooLarge.String():      "Peers send more than MaxDatagram. Raise it if those datagrams are wanted.",
	metrics.DroppedQueueFull.String():     "Too many datagrams wait for handlers that await. Shorten those waits, or raise MaxPending and MaxPendingBytes.",
	metrics.DroppedAtStop.String():        "Datagrams were still waiting when their socket closed. At a stop or a reload, a longer DrainTimeout lets them finish.",
	metrics.DroppedSendQueueFull.String(): "Datagrams are written faster than the network takes them. Send fewer, or spread them out.",
	metrics.DroppedSendFailed.String():    "The kernel refused to send. Check the route to the peers, the firewall and the datagrams' size.",
}

func (e *diagnosis) sockets() []*socket {
	all := acrossProcesses(e, func(p metrics.Process) map[string]metrics.UDP { return p.UDP }, (*socket).add)
	return where(all, func(s *socket) bool { return s.received+s.sent+s.dropped.total() > 0 })
}

func (s *socket) add(name string, before, after metrics.UDP) {
	s.name, s.dropped = name, s.dropped.plus(before.Dropped, after.Dropped)
	s.received += after.Received - before.Received
	s.sent += after.Sent - before.Sent
	s.failed += after.Failed - before.Failed
}

func (s *socket) dropsOften() bool {
	return len(s.dropped) > 0 && float64(s.dropped.total()) >= tail*float64(max(s.received, s.sent))
}

func (s *socket) describe() string {
	text := fmt.Sprintf("UDP socket %s: %s received, and %d sent.", s.name, counted(s.received, "datagram"), s.sent)
	if len(s.dropped) > 0 {
		text += fmt.Sprintf(" Dropped: %v.", s.dropped)
	}
	if s.failed > 0 {
		text += fmt.Sprintf(" %s failed: see the service's log.", counted(s.failed, "handler"))
	}
	return text
}

func (e *diagnosis) findDroppedDatagrams() {
	dropping := ranked(where(e.sockets(), (*socket).dropsOften), func(s *socket) int64 { return s.dropped.total() })
	if len(dropping) == 0 {
		return
	}
	worst := dropping[0]
	e.report(Finding{
		Fault:    droppedDatagrams,
		Summary:  fmt.Sprintf("The UDP socket %s dropped %s.", worst.name, counted(worst.dropped.total(), "datagram")),
		Evidence: listed(dropping, (*socket).describe),
		Remedy:   worst.dropped.remedies(dropRemedies),
	})
}
