package fdpass

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/wire/packed"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	batchSize = 64
	// The kernel counts descriptors in flight against their user's limit, and packets against a buffer.
	window        = 4 * batchSize
	windowBatches = 32
	windowBytes   = maxPacket
	// mostWaiting bounds the state that a further socket would have to wait behind.
	mostWaiting = 1 << 20
	// A back-off follows a refusal, and a send for which the kernel had no room. It doubles until a socket is taken.
	shortestBackOff = 20 * time.Millisecond
	longestBackOff  = 250 * time.Millisecond
)

// Handler receives the events of one end of a channel.
type Handler interface {
	// Reserve reports whether Take may follow for s, after the ack has been sent.
	Reserve(s Socket) bool
	Take(s Socket)
	Report() Report
	// Acknowledged follows each ack, with the sockets that the other side has taken, which are closed here.
	Acknowledged(taken []Socket, r Report)
	// Returned gives back a socket that the other side has not taken, and never will.
	Returned(s Socket)
	// Lost gives back a secret socket that the other side may have taken. It must only be closed.
	Lost(s Socket)
	// Resumed follows a back-off.
	Resumed()
}

// Channel is one end of a socket pair between a primary and a worker. It is loop-only.
type Channel struct {
	loop    *reactor.Loop
	handler Handler
	fd      int // -1 once closed
	unwatch func()

	waiting       list.Ring[Socket]
	waitingBytes  int // of their states
	piecesSent    int // the bytes of the first one's state that have gone ahead
	unacked       []batch
	inFlight      int // the sockets in those
	bytesInFlight int
	serial        int
	probing       bool // an empty batch is to be sent
	flushDue      bool
	backOffTimer  *scheduler.Timer
	delay         time.Duration

	pieces          []byte // that have arrived
	lastPiece       int    // its serial number
	pendingAck      *ack
	input, output   []byte
	control, record []byte
}

type batch struct {
	serial  int
	sockets []Socket
	size    int
	sentAt  time.Duration
}

// Close closes the descriptor, and overwrites the state.
func (s Socket) Close() {
	unix.Close(s.FD)
	clear(s.State)
}

// Pair returns the two ends of a new channel.
func Pair() ([2]int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return ends, os.NewSyscallError("socketpair", err)
	}
	for _, fd := range ends {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 2*maxPacket) // the default is usually enough
	}
	return ends, nil
}

// New takes over fd, even if it fails.
func New(loop *reactor.Loop, fd int, handler Handler) (_ *Channel, err error) {
	c := &Channel{loop: loop, handler: handler, fd: fd, input: make([]byte, maxPacket), control: make([]byte, unix.CmsgSpace(4*batchSize))}
	if c.unwatch, err = seam.Open(loop).Notify(fd, c.receiveSome); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return c, nil
}

// Load returns the number of sockets that have been sent and not acknowledged.
func (c *Channel) Load() int { return c.waiting.Len() + c.inFlight }

// HasRoom reports whether a socket would leave soon.
func (c *Channel) HasRoom() bool {
	return c.Load() < window && c.waitingBytes < mostWaiting && c.Open()
}

// Open reports whether the other side is taking sockets.
func (c *Channel) Open() bool { return c.backOffTimer == nil && c.fd >= 0 }

// OldestUnacked returns how long the oldest batch has waited for its ack.
func (c *Channel) OldestUnacked() time.Duration {
	if len(c.unacked) == 0 {
		return 0
	}
	return tasks.Core(c.loop.Loop).Now() - c.unacked[0].sentAt
}

// Send queues s, for a batch that leaves at the end of this turn.
func (c *Channel) Send(s Socket) {
	if c.fd < 0 {
		c.handler.Returned(s)
		return
	}
	c.waiting.Push(s)
	c.waitingBytes += len(s.State)
	c.flushLater()
}

func (c *Channel) flushLater() {
	if !c.flushDue && (c.waiting.Len() > 0 || c.probing) {
		c.flushDue = true
		tasks.Core(c.loop.Loop).Closing((*flusher)(c))
	}
}

type flusher Channel

func (r *flusher) Run() {
	c := (*Channel)(r)
	c.flushDue = false
	for (c.waiting.Len() > 0 || c.probing) && c.Open() && c.inFlight < window && len(c.unacked) < windowBatches && c.bytesInFlight < windowBytes {
		if c.waiting.Len() > 0 && c.unsentState() > pieceSize {
			c.sendPiece()
		} else {
			c.sendBatch()
		}
	}
}

// unsentState is of the first socket that waits.
func (c *Channel) unsentState() int { return len(c.waiting.At(0).State) - c.piecesSent }

func (c *Channel) popWaiting() Socket {
	s := c.waiting.Pop()
	c.waitingBytes, c.piecesSent = c.waitingBytes-len(s.State), 0
	return s
}

func (c *Channel) beginPacket(kind byte) []byte {
	c.serial++
	return packed.AppendNumbers(append(c.output[:0], kind), c.serial)
}

func (c *Channel) sendPiece() {
	piece := c.waiting.At(0).State[c.piecesSent:][:pieceSize]
	packet := packed.AppendStrings(packed.AppendNumbers(c.beginPacket(pieceType), c.piecesSent), piece)
	c.piecesSent += pieceSize
	if !c.sendPacket(packet, nil) {
		c.handler.Returned(c.popWaiting())
	}
}

func (c *Channel) sendBatch() {
	const otherFields = 256
	packet := c.beginPacket(batchType)
	var sockets []Socket
	for c.waiting.Len() > 0 && len(sockets) < batchSize && c.unsentState() <= min(pieceSize, maxPacket-otherFields-len(packet)) {
		c.record = c.waiting.At(0).appendTo(c.record[:0], c.piecesSent)
		packet = packed.AppendStrings(packet, c.record)
		clear(c.record)
		sockets = append(sockets, c.popWaiting())
	}
	if !c.sendPacket(packet, sockets) {
		c.returnAll(sockets)
	}
}

func (c *Channel) sendPacket(packet []byte, sockets []Socket) (sent bool) {
	var fds [batchSize]int
	for i, s := range sockets {
		fds[i] = s.FD
	}
	noteStep("sending", sockets)
	err := c.transmit(packet, fds[:len(sockets)])
	noteStep("sent", sockets)
	clear(packet) // it may hold keys
	c.output = packet
	if err != nil {
		c.backOff()
		return false
	}
	c.unacked = append(c.unacked, batch{c.serial, sockets, len(packet), tasks.Core(c.loop.Loop).Clock()})
	c.inFlight, c.bytesInFlight, c.probing = c.inFlight+len(sockets), c.bytesInFlight+len(packet), false
	return true
}

func (c *Channel) transmit(packet []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	return unix.Sendmsg(c.fd, packet, rights, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

func (c *Channel) returnAll(sockets []Socket) {
	for _, s := range sockets {
		c.handler.Returned(s)
	}
}

func (c *Channel) returnWaiting() {
	for range c.waiting.Len() {
		c.handler.Returned(c.popWaiting())
	}
}

func (c *Channel) backOff() {
	if c.backOffTimer != nil || c.fd < 0 {
		return
	}
	c.delay = min(max(2*c.delay, shortestBackOff), longestBackOff)
	c.backOffTimer = c.loop.SetTimeout(c.delay, func() {
		c.backOffTimer = nil
		c.flushLater()
		c.receiveSome()
		c.handler.Resumed()
	})
}

// removeBatch returns the sockets of a batch that no longer awaits an ack.
func (c *Channel) removeBatch(serial int) []Socket {
	for i, b := range c.unacked {
		if b.serial == serial {
			c.unacked, c.inFlight = append(c.unacked[:i], c.unacked[i+1:]...), c.inFlight-len(b.sockets)
			c.bytesInFlight -= b.size
			return b.sockets
		}
	}
	return nil
}

// Recall returns every socket that the other side has not seen, given a descriptor of its end.
// An empty batch goes in their place, whose ack shows when it is reading again.
func (c *Channel) Recall(far int) {
	var recalled []Socket
	var acks [][]byte // of the sockets that the other side has sent
	for {
		// With no room for them, the kernel closes the descriptors that come with a packet.
		n, _, _, _, err := unix.Recvmsg(far, c.input, nil, unix.MSG_DONTWAIT)
		if err != nil || n == 0 {
			break
		}
		if packet := (packed.Reader{Rest: c.input[1:n]}); c.input[0] != ackType {
			recalled = append(recalled, c.removeBatch(packet.Int())...)
			clear(c.input[:n])
		} else {
			acks = append(acks, bytes.Clone(c.input[:n]))
		}
	}
	for _, packet := range acks {
		_ = c.transmit(packet, nil) // it has just made the room
	}
	c.probing = true
	c.flushLater()
	c.returnAll(recalled)
	c.returnWaiting()
}

// Close reads the last packets, and returns every socket that has no ack, but for the secret ones that were sent.
// That is safe only if none is in flight, or the other side has ended.
func (c *Channel) Close() {
	if c.fd < 0 {
		return
	}
	c.Receive()
	if c.backOffTimer != nil {
		c.backOffTimer.Stop()
	}
	c.unwatch()
	unix.Close(c.fd)
	c.fd = -1
	if c.pendingAck != nil {
		c.take()
	}
	for len(c.unacked) > 0 {
		for _, s := range c.removeBatch(c.unacked[0].serial) {
			if s.Secret {
				c.handler.Lost(s)
			} else {
				c.handler.Returned(s)
			}
		}
	}
	c.returnWaiting()
}

func isFull(err error) bool {
	return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.ENOMEM)
}

func noteStep(step string, sockets []Socket) {
	if hook := process.Self.OnSecretStep; hook != nil && slices.ContainsFunc(sockets, func(s Socket) bool { return s.Secret }) {
		hook(step)
	}
}
