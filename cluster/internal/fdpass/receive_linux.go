package fdpass

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/wire/packed"
)

// packetsPerTurn keeps a burst of connections from slowing the loop.
const packetsPerTurn = 4

// ack is an acknowledgement that has yet to be sent. Its sockets may not be used until then.
type ack struct {
	serial  int
	sockets []Socket
}

// Receive handles every packet that has arrived.
func (c *Channel) Receive() {
	for c.receiveOne() {
	}
}

func (c *Channel) receiveSome() {
	for range packetsPerTurn {
		if !c.receiveOne() {
			return
		}
	}
	tasks.Core(c.loop.Loop).Pend(seam.Func(c.receiveSome))
}

// Report sends the handler's report without waiting for a batch to acknowledge.
func (c *Channel) Report() {
	if c.pendingAck == nil && c.fd >= 0 {
		c.pendingAck = new(ack)
		c.acknowledge()
	}
}

func (c *Channel) receiveOne() (more bool) {
	if c.fd < 0 || c.pendingAck != nil && !c.acknowledge() {
		return false
	}
	n, controlSize, _, _, err := unix.Recvmsg(c.fd, c.input, c.control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil || n == 0 {
		return errors.Is(err, unix.ECONNRESET) // it comes once, ahead of a dead sender's last packets
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(c.control[:controlSize]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0]) // no other kind was asked for
	}
	switch packet := (&packed.Reader{Rest: c.input[1:n]}); c.input[0] {
	case batchType:
		fds = c.receiveBatch(packet, c.leaveOneFree(fds))
	case pieceType:
		c.receivePiece(packet)
	case ackType:
		c.receiveAck(packet)
	}
	clear(c.input[:n]) // it may have held keys
	for _, fd := range fds {
		unix.Close(fd)
	}
	return true
}

// leaveOneFree gives up the last descriptor if the process has no other. Package net
// copies a socket to take it over, and after the ack a failure would lose the client.
func (c *Channel) leaveOneFree(fds []int) []int {
	if len(fds) == 0 {
		return fds
	}
	spare, err := driver.Dup(c.fd)
	if err != nil {
		fds, spare = fds[:len(fds)-1], fds[len(fds)-1]
	}
	unix.Close(spare)
	return fds
}

// receiveBatch takes sockets up to the first that it cannot. At the descriptor limit the kernel
// sets MSG_CTRUNC and leaves out the last descriptors, so their sockets are declined too.
func (c *Channel) receiveBatch(packet *packed.Reader, fds []int) (unused []int) {
	r := &ack{serial: packet.Int()}
	pieces := c.piecesBefore(r.serial)
	for ; len(fds) > 0; fds = fds[1:] {
		s, err := parseSocket(packet.Bytes(), pieces)
		s.FD, pieces = fds[0], nil
		if err != nil || !c.handler.Reserve(s) {
			clear(s.State)
			break
		}
		r.sockets = append(r.sockets, s)
	}
	noteStep("received", r.sockets)
	c.pendingAck = r
	c.acknowledge()
	return fds
}

// piecesBefore takes the pieces that have arrived, unless a packet since then was taken back.
func (c *Channel) piecesBefore(serial int) (pieces []byte) {
	pieces, c.pieces = c.pieces, nil
	if serial != c.lastPiece+1 {
		clear(pieces)
		return nil
	}
	return pieces
}

func (c *Channel) receivePiece(packet *packed.Reader) {
	serial, offset := packet.Int(), packet.Int()
	pieces := c.piecesBefore(serial)
	if offset <= min(len(pieces), MaxState) {
		c.pieces, c.lastPiece = append(pieces[:offset], packet.Bytes()...), serial
	}
	c.pendingAck = &ack{serial: serial}
	c.acknowledge()
}

// acknowledge sends the pending ack. Any error but a full channel means that the
// sender has ended, and so cannot give the sockets to anybody else.
func (c *Channel) acknowledge() (sent bool) {
	c.record = c.handler.Report().append(c.record[:0])
	c.output = packed.AppendStrings(packed.AppendNumbers(append(c.output[:0], ackType), c.pendingAck.serial, len(c.pendingAck.sockets)), c.record)
	if isFull(c.transmit(c.output, nil)) {
		c.backOff()
		return false
	}
	c.take()
	return true
}

func (c *Channel) take() {
	sockets := c.pendingAck.sockets
	c.pendingAck = nil
	noteStep("acknowledged", sockets)
	for _, s := range sockets {
		c.handler.Take(s)
	}
}

func (c *Channel) receiveAck(packet *packed.Reader) {
	serial, taken := packet.Int(), packet.Int()
	report, err := parseReport(packet.Bytes())
	if err != nil {
		return // its batch stays overdue, so the other side gets no more
	}
	sockets := c.removeBatch(serial)
	noteStep("answered", sockets)
	taken = min(taken, len(sockets))
	if taken > 0 {
		c.delay = 0
	}
	for _, s := range sockets[:taken] {
		s.Close()
	}
	if taken < len(sockets) {
		c.backOff()
		c.returnAll(sockets[taken:])
		c.returnWaiting()
	}
	c.flushLater()
	c.handler.Acknowledged(sockets[:taken], report)
}
