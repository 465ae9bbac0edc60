package fdpass

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
)

// packetsPerTurn keeps a burst of connections from slowing the loop.
const packetsPerTurn = 4

// receipt is one that has yet to be sent. Its parcels wait for it.
type receipt struct {
	serial  int
	parcels []Parcel
}

// Receive handles every packet that has arrived.
func (f *Ferry) Receive() {
	for f.receiveOne() {
	}
}

func (f *Ferry) receiveSome() {
	for range packetsPerTurn {
		if !f.receiveOne() {
			return
		}
	}
	seam.Open(f.loop.Loop).Pend(seam.Func(f.receiveSome))
}

// Report sends the shore's report, for which no batch has given occasion.
func (f *Ferry) Report() {
	if f.owed == nil && f.fd >= 0 {
		f.owed = new(receipt)
		f.acknowledge()
	}
}

func (f *Ferry) receiveOne() (more bool) {
	if f.fd < 0 || f.owed != nil && !f.acknowledge() {
		return false
	}
	n, controlSize, _, _, err := unix.Recvmsg(f.fd, f.input, f.control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil || n == 0 {
		return errors.Is(err, unix.ECONNRESET) // it comes once, ahead of a dead sender's last packets
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(f.control[:controlSize]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0]) // no other kind was asked for
	}
	switch packet := (&fields{rest: f.input[1:n]}); f.input[0] {
	case batchType:
		fds = f.unload(packet, f.leaveOneFree(fds))
	case receiptType:
		f.settle(packet)
	}
	for _, fd := range fds {
		unix.Close(fd)
	}
	return true
}

// leaveOneFree gives up the last descriptor if the process has no other. Package net
// copies a socket to take it over, and after the receipt a failure would lose the client.
func (f *Ferry) leaveOneFree(fds []int) []int {
	if len(fds) == 0 {
		return fds
	}
	spare, err := driver.Dup(f.fd)
	if err != nil {
		fds, spare = fds[:len(fds)-1], fds[len(fds)-1]
	}
	unix.Close(spare)
	return fds
}

// unload takes parcels up to the first that it cannot. At the descriptor limit the kernel
// sets MSG_CTRUNC and leaves out the last descriptors, so their parcels are declined too.
func (f *Ferry) unload(packet *fields, fds []int) (unused []int) {
	r := &receipt{serial: packet.number()}
	for ; len(fds) > 0; fds = fds[1:] {
		p, err := parseParcel(packet.string())
		if p.FD = fds[0]; err != nil || !f.shore.Reserve(p) {
			break
		}
		r.parcels = append(r.parcels, p)
	}
	f.owed = r
	f.acknowledge()
	return fds
}

// acknowledge sends the receipt that is owed. Any error but a full channel means that the
// sender has ended, and so cannot give the parcels to anybody else.
func (f *Ferry) acknowledge() (sent bool) {
	f.record = f.shore.Report().append(f.record[:0])
	f.output = appendString(appendNumbers(append(f.output[:0], receiptType), f.owed.serial, len(f.owed.parcels)), f.record)
	if isFull(f.transmit(f.output, nil)) {
		f.takeRest()
		return false
	}
	f.take()
	return true
}

func (f *Ferry) take() {
	parcels := f.owed.parcels
	f.owed = nil
	for _, p := range parcels {
		f.shore.Take(p)
	}
}

func (f *Ferry) settle(packet *fields) {
	serial, taken := packet.number(), packet.number()
	report, err := parseReport(packet.string())
	if err != nil {
		return // its batch stays overdue, so the other side gets no more
	}
	parcels := f.land(serial)
	if taken = min(taken, len(parcels)); taken > 0 {
		f.rest = 0
	}
	for _, p := range parcels[:taken] {
		unix.Close(p.FD)
	}
	if taken < len(parcels) {
		f.takeRest()
		f.giveBack(parcels[taken:])
		f.giveBackWaiting()
	}
	f.flushLater()
	f.shore.Settled(taken, report)
}
