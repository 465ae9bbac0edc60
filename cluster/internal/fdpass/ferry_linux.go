package fdpass

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	batchSize = 64
	// The kernel counts descriptors in flight against their user's limit, and packets against a buffer.
	window        = 4 * batchSize
	windowBatches = 32
	// A rest follows a refusal, and a send for which the kernel had no room. It doubles until a parcel is taken.
	shortestRest = 20 * time.Millisecond
	longestRest  = 250 * time.Millisecond
)

// Shore is what stands at one end of a ferry.
type Shore interface {
	// Reserve reports whether Take may follow for p, after the receipt has been sent.
	Reserve(p Parcel) bool
	Take(p Parcel)
	Report() Report
	// Settled follows each receipt, with the number of parcels that the other side has taken.
	Settled(taken int, r Report)
	// Returned gives back a parcel that the other side has not taken, and never will.
	Returned(p Parcel)
	// Resumed follows a rest.
	Resumed()
}

// Ferry is one end of the channel. It is loop-only.
type Ferry struct {
	loop    *reactor.Loop
	shore   Shore
	fd      int // -1 once closed
	unwatch func()

	waiting  list.Ring[Parcel]
	sailing  []batch
	afloat   int // the parcels in those
	serial   int
	probing  bool // an empty batch is to be sent
	flushDue bool
	resting  *scheduler.Timer
	rest     time.Duration

	owed            *receipt
	input, output   []byte
	control, record []byte
}

type batch struct {
	serial  int
	parcels []Parcel
	sentAt  time.Duration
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
func New(loop *reactor.Loop, fd int, shore Shore) (_ *Ferry, err error) {
	f := &Ferry{loop: loop, shore: shore, fd: fd, input: make([]byte, maxPacket), control: make([]byte, unix.CmsgSpace(4*batchSize))}
	if f.unwatch, err = seam.Open(loop).Notify(fd, f.receiveSome); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return f, nil
}

// Load returns the number of parcels that have been sent and not settled.
func (f *Ferry) Load() int { return f.waiting.Len() + f.afloat }

// HasRoom reports whether a parcel would leave soon.
func (f *Ferry) HasRoom() bool { return f.Load() < window && f.Open() }

// Open reports whether the other side is taking parcels.
func (f *Ferry) Open() bool { return f.resting == nil && f.fd >= 0 }

// Overdue returns how long the oldest batch has waited for its receipt.
func (f *Ferry) Overdue() time.Duration {
	if len(f.sailing) == 0 {
		return 0
	}
	return seam.Open(f.loop.Loop).Now() - f.sailing[0].sentAt
}

// Send queues p, for a batch that leaves at the end of this turn.
func (f *Ferry) Send(p Parcel) {
	if f.fd < 0 {
		f.shore.Returned(p)
		return
	}
	f.waiting.Push(p)
	f.flushLater()
}

func (f *Ferry) flushLater() {
	if !f.flushDue && (f.waiting.Len() > 0 || f.probing) {
		f.flushDue = true
		seam.Open(f.loop.Loop).Closing((*flusher)(f))
	}
}

type flusher Ferry

func (r *flusher) Run() {
	f := (*Ferry)(r)
	f.flushDue = false
	for (f.waiting.Len() > 0 || f.probing) && f.Open() && f.afloat < window && len(f.sailing) < windowBatches {
		f.sendBatch()
	}
}

func (f *Ferry) sendBatch() {
	const largestParcel = MaxUnread + driver.ReadSize + 256
	f.serial++
	b := batch{serial: f.serial, sentAt: seam.Open(f.loop.Loop).Clock()}
	packet := appendNumbers(append(f.output[:0], batchType), b.serial)
	var fds [batchSize]int
	for f.waiting.Len() > 0 && len(b.parcels) < batchSize && len(packet) < maxPacket-largestParcel {
		p := f.waiting.Pop()
		fds[len(b.parcels)], b.parcels = p.FD, append(b.parcels, p)
		f.record = p.append(f.record[:0])
		packet = appendString(packet, f.record)
	}
	if f.output = packet; f.transmit(packet, fds[:len(b.parcels)]) != nil {
		f.takeRest()
		f.giveBack(b.parcels)
		return
	}
	f.sailing, f.afloat, f.probing = append(f.sailing, b), f.afloat+len(b.parcels), false
}

func (f *Ferry) transmit(packet []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	return unix.Sendmsg(f.fd, packet, rights, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

func (f *Ferry) giveBack(parcels []Parcel) {
	for _, p := range parcels {
		f.shore.Returned(p)
	}
}

func (f *Ferry) giveBackWaiting() {
	for range f.waiting.Len() {
		f.shore.Returned(f.waiting.Pop())
	}
}

func (f *Ferry) takeRest() {
	if f.resting != nil || f.fd < 0 {
		return
	}
	f.rest = min(max(2*f.rest, shortestRest), longestRest)
	f.resting = f.loop.SetTimeout(f.rest, func() {
		f.resting = nil
		f.flushLater()
		f.receiveSome()
		f.shore.Resumed()
	})
}

// land removes a batch from those that await a receipt.
func (f *Ferry) land(serial int) []Parcel {
	for i, b := range f.sailing {
		if b.serial == serial {
			f.sailing, f.afloat = append(f.sailing[:i], f.sailing[i+1:]...), f.afloat-len(b.parcels)
			return b.parcels
		}
	}
	return nil
}

// Recall returns every parcel that the other side has not seen, given a descriptor of its end.
// An empty batch goes in their place, whose receipt shows when it is reading again.
// The other side must not have sent any parcel, as the receipt for that could be lost.
func (f *Ferry) Recall(far int) {
	var recalled []Parcel
	for {
		// With no room for them, the kernel closes the descriptors that come with a packet.
		n, _, _, _, err := unix.Recvmsg(far, f.input, nil, unix.MSG_DONTWAIT)
		if err != nil || n == 0 {
			break
		}
		if packet := (fields{rest: f.input[1:n]}); f.input[0] == batchType {
			recalled = append(recalled, f.land(packet.number())...)
		}
	}
	f.probing = true
	f.flushLater()
	f.giveBack(recalled)
	f.giveBackWaiting()
}

// Close reads the last packets, and returns every parcel that has no receipt.
// That is safe only if none is afloat, or the other side has ended.
func (f *Ferry) Close() {
	if f.fd < 0 {
		return
	}
	f.Receive()
	if f.resting != nil {
		f.resting.Stop()
	}
	f.unwatch()
	unix.Close(f.fd)
	if f.fd = -1; f.owed != nil {
		f.take()
	}
	for len(f.sailing) > 0 {
		f.giveBack(f.land(f.sailing[0].serial))
	}
	f.giveBackWaiting()
}

func isFull(err error) bool {
	return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.ENOMEM)
}
