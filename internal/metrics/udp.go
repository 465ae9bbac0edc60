package metrics

import (
	"sync"
	"sync/atomic"
)

// Drop is why a datagram was dropped.
type Drop uint8

// The reasons.
const (
	DroppedByKernel Drop = iota // mostly for a full receive buffer
	DroppedTooLarge
	DroppedQueueFull
	DroppedAtStop
	DroppedSendQueueFull
	DroppedSendFailed
	drops
)

func (d Drop) String() string {
	return [...]string{"kernel", "too_large", "queue_full", "stopped", "send_queue_full", "send_failed"}[d]
}

// LoopSockets is the name of the UDP sockets that are no server's listeners. Their ports would make too many names.
const LoopSockets = "loop"

// UDPMeter is shared by the UDP sockets of one name. It is safe from any goroutine.
type UDPMeter struct {
	Received, Sent, Failed, Pending atomic.Int64
	dropped                         [drops]atomic.Int64

	mu      sync.Mutex
	kernels map[*kernelDrops]struct{}
}

// kernelDrops is the kernel's counter for one socket, which is read only when somebody asks.
type kernelDrops struct {
	read func() uint32
	seen uint32
}

var udpMeters sharedMeters[UDPMeter]

// UDPNamed returns the meter for name.
func UDPNamed(name string) *UDPMeter { return udpMeters.get(name) }

// Drop counts n datagrams.
func (m *UDPMeter) Drop(why Drop, n int) { m.dropped[why].Add(int64(n)) }

// WatchKernel counts what read gains from now on. Call stop before closing its socket.
func (m *UDPMeter) WatchKernel(read func() uint32) (stop func()) {
	k := &kernelDrops{read, read()}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kernels == nil {
		m.kernels = map[*kernelDrops]struct{}{}
	}
	m.kernels[k] = struct{}{}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.catchUp(k)
		delete(m.kernels, k)
	}
}

func (m *UDPMeter) catchUp(k *kernelDrops) {
	now := k.read()
	m.dropped[DroppedByKernel].Add(int64(now - k.seen))
	k.seen = now
}

// UDPSockets returns the process's, by name.
func UDPSockets() map[string]UDP {
	return readAll(&udpMeters, func(m *UDPMeter) UDP {
		m.mu.Lock()
		defer m.mu.Unlock()
		for k := range m.kernels {
			m.catchUp(k)
		}
		return UDP{Received: m.Received.Load(), Sent: m.Sent.Load(), Failed: m.Failed.Load(), Pending: m.Pending.Load(), Dropped: byReason[Drop](m.dropped[:])}
	})
}
