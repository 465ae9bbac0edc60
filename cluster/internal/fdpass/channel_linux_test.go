package fdpass

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// handler notes sockets by their Listener, which the tests use to number them.
type handler struct {
	room                  int
	onTake                func()
	taken, returned, lost []int
	states                [][]byte // of those taken, if they had any
	settled, resumed      int
	report                Report
}

func (s *handler) Reserve(Socket) bool {
	s.room--
	return s.room >= 0
}

func (s *handler) Take(p Socket) {
	if p.State != nil {
		s.states = append(s.states, p.State)
	}
	if s.taken = append(s.taken, p.Listener); s.onTake != nil {
		s.onTake()
	}
	unix.Close(p.FD)
}

func (s *handler) Returned(p Socket) {
	s.returned = append(s.returned, p.Listener)
	unix.Close(p.FD)
}

func (s *handler) Lost(p Socket) {
	s.lost = append(s.lost, p.Listener)
	p.Close()
}

func (*handler) Report() Report { return sampleReport }
func (s *handler) Acknowledged(taken []Socket, r Report) {
	s.settled, s.report = s.settled+len(taken), r
}
func (s *handler) Resumed() { s.resumed++ }

// crossing is a channel whose far end nobody reads at first. Every socket is a copy of a pipe's writing end.
type crossing struct {
	*rig.Rig
	*Channel
	task *scheduler.Task
	near handler
	far  int
	pipe [2]int
	sent int
}

// cross runs test as a task, and then checks that every socket was closed.
func cross(t *testing.T, test func(*crossing)) {
	c := &crossing{Rig: &rig.Rig{T: t}}
	loop, err := reactor.New(reactor.Config{})
	c.Must(err)
	ends, err := Pair()
	c.Must(err)
	c.Must(unix.Pipe2(c.pipe[:], unix.O_NONBLOCK))
	defer unix.Close(c.pipe[0])
	c.far = ends[1]
	c.Channel, err = New(loop, ends[0], &c.near)
	c.Must(err)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	scheduler.Go(ctx, loop.Loop, func(task *scheduler.Task) (none struct{}, _ error) {
		defer cancel()
		c.task = task
		test(c)
		c.Close()
		return none, nil
	})
	_ = loop.Run(ctx) // the task cancels it
	unix.Close(c.far)
	unix.Close(c.pipe[1])
	if _, err := unix.Read(c.pipe[0], make([]byte, 1)); err != nil {
		t.Errorf("a socket is still open: %v", err)
	}
}

func (c *crossing) send(n int, p Socket) {
	for range n {
		p.FD, _ = unix.Dup(c.pipe[1]) // a failure shows as a returned socket
		own := p
		own.State = bytes.Clone(p.State) // the channel overwrites it
		c.Send(own)
		p.Listener++
	}
	c.sent += n
}

// until gives up when the task is cancelled, and leaves the complaint to what follows.
func (c *crossing) until(reached func() bool) {
	for !reached() && c.task.Sleep(time.Millisecond) == nil { //nolint:revive // the condition does the work
	}
}

// man begins to read the far end.
func (c *crossing) man(s *handler) *Channel {
	fd, _ := unix.Dup(c.far)
	f, err := New(c.loop, fd, s)
	if err != nil {
		panic(err)
	}
	return f
}

func numbers(from, to int) (all []int) {
	for ; from < to; from++ {
		all = append(all, from)
	}
	return all
}

func TestPacketsOfVersion2(t *testing.T) {
	cross(t, func(c *crossing) {
		next := func() string {
			packet, n := make([]byte, 256), -1
			c.until(func() bool {
				n, _, _ = unix.Recvfrom(c.far, packet, unix.MSG_DONTWAIT)
				return n > 0
			})
			return string(packet[:max(n, 0)])
		}
		c.send(1, sampleSocket)
		expectSame(t, next(), "B\x01\x10"+parcelBytes)
		for _, packet := range []string{"Z a future type", "R\x01\x01\x07" + reportBytes + "further fields", "B\x09"} {
			_, err := unix.Write(c.far, []byte(packet))
			expectSame(t, err, nil)
		}
		expectSame(t, next(), "R\x09\x00\x07"+reportBytes)
		expectSame(t, c.near, handler{settled: 1, report: sampleReport})
	})
}

func TestWindowBoundsWhatIsAfloatAndAllArriveInOrder(t *testing.T) {
	cross(t, func(c *crossing) {
		c.send(window+batchSize+1, Socket{})
		c.until(func() bool { return c.OldestUnacked() > 0 })
		expectSame(t, []int{c.inFlight, c.Load()}, []int{window, c.sent})
		expectSame(t, c.HasRoom(), false)
		other := &handler{room: math.MaxInt}
		defer c.man(other).Close()
		c.until(func() bool { return c.Load() == 0 })
		expectSame(t, other.taken, numbers(0, c.sent))
		expectSame(t, c.near, handler{settled: c.sent, report: sampleReport})
		expectSame(t, c.HasRoom() && c.OldestUnacked() == 0, true)
	})
}

func noise(size int) []byte {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(p) // it cannot fail
	return p
}

func TestStatesOfAnySizeArriveWhole(t *testing.T) {
	cross(t, func(c *crossing) {
		other := &handler{room: math.MaxInt}
		defer c.man(other).Close()
		var want [][]byte
		for _, size := range []int{1, pieceSize - 1, pieceSize, pieceSize + 1, 9, 2 * pieceSize, 5 << 20, 40 << 10, 40<<10 + 1, 40<<10 + 2, 40<<10 + 3} {
			want = append(want, noise(size))
			c.send(1, Socket{State: noise(size)})
		}
		expectSame(t, c.HasRoom(), false)
		c.until(func() bool { return c.Load() == 0 })
		expectSame(t, slices.EqualFunc(other.states, want, bytes.Equal), true)
	})
}

func TestPiecesThatWereTakenBackAreNotJoinedToAnotherState(t *testing.T) {
	cross(t, func(c *crossing) {
		other := &handler{room: math.MaxInt}
		c.send(1, Socket{State: noise(3*pieceSize + 1)})
		c.until(func() bool { return len(c.unacked) == 2 })
		far := c.man(other)
		defer far.Close()
		far.receiveOne()
		c.Recall(c.far)
		c.send(1, Socket{Listener: 1, State: noise(pieceSize + 2)})
		c.until(func() bool { return c.Load() == 0 })
		expectSame(t, [][]int{c.near.returned, other.taken}, [][]int{{0}, {1}})
		expectSame(t, bytes.Equal(other.states[0], noise(pieceSize+2)), true)
	})
}

func TestSecretSocketComesBackOnlyWithProofThatItWasNotUsed(t *testing.T) {
	cross(t, func(c *crossing) {
		send := func(number int) {
			c.send(1, Socket{Listener: number, Secret: true})
			c.until(func() bool { return c.inFlight == 1 })
		}
		send(0)
		c.Recall(c.far)
		send(1)
		refusing := c.man(&handler{})
		c.until(func() bool { return c.near.resumed > 0 })
		refusing.Close()

		// The other side reads the packet, and its ack never arrives.
		send(2)
		_, err := unix.Read(c.far, make([]byte, 256))
		c.Must(err)
		c.send(1, Socket{Listener: 3, Secret: true}) // which has yet to leave
		c.Close()
		expectSame(t, [][]int{c.near.returned, c.near.lost}, [][]int{{0, 1, 3}, {2}})
	})
}

func TestReceiptIsSentBeforeASocketIsUsed(t *testing.T) {
	cross(t, func(c *crossing) {
		settledAtTake := 0
		defer c.man(&handler{room: 1, onTake: func() {
			c.Receive()
			settledAtTake = c.near.settled
		}}).Close()
		c.send(1, Socket{})
		c.until(func() bool { return c.Load() == 0 })
		expectSame(t, settledAtTake, 1)
	})
}

func TestDeclinedSocketsComeBackAndTheFerryRests(t *testing.T) {
	cross(t, func(c *crossing) {
		other := &handler{room: 2}
		far := c.man(other)
		defer far.Close()
		c.send(5, Socket{})
		c.until(func() bool { return c.near.resumed > 0 })
		expectSame(t, other.taken, numbers(0, 2))
		expectSame(t, c.near, handler{returned: numbers(2, 5), settled: 2, resumed: 1, report: sampleReport})
		expectSame(t, c.HasRoom(), true)
	})
}

func TestRecallTakesBackWhatWasNotSeenAndProbes(t *testing.T) {
	cross(t, func(c *crossing) {
		c.send(window+3, Socket{})
		c.until(func() bool { return c.inFlight == window })
		other := &handler{room: math.MaxInt}
		far := c.man(other)
		defer far.Close()
		far.receiveOne()
		c.Recall(c.far)
		expectSame(t, c.near.returned, numbers(batchSize, c.sent))
		c.until(func() bool { return !c.probing && len(c.unacked) == 0 })
		expectSame(t, other.taken, numbers(0, batchSize))
		expectSame(t, []int{c.near.settled, c.serial}, []int{batchSize, window/batchSize + 1})
	})
}

func TestCloseHonoursADeadReceiversLastReceipt(t *testing.T) {
	cross(t, func(c *crossing) {
		c.send(batchSize+3, Socket{})
		c.until(func() bool { return c.inFlight == c.sent })
		far := c.man(&handler{room: math.MaxInt})
		far.receiveOne()
		far.unwatch()
		unix.Close(far.fd)
		unix.Close(c.far)
		c.far = -1
		c.Close()
		c.send(1, Socket{Listener: c.sent})
		expectSame(t, c.near, handler{returned: numbers(batchSize, c.sent), settled: batchSize, report: sampleReport})
	})
}

func TestRecallKeepsTheAckForWhatTheOtherSideSent(t *testing.T) {
	cross(t, func(c *crossing) {
		c.near.room = 1
		var far handler
		sender := c.man(&far)
		defer sender.Close()
		fd, _ := unix.Dup(c.pipe[1])               // a failure shows as a returned socket
		c.near.onTake = func() { c.Recall(c.far) } // the ack is on its way by then
		sender.Send(Socket{FD: fd, Kind: Moved, Rebalanced: true})
		c.until(func() bool { return far.settled > 0 })
		expectSame(t, far.settled, 1)
	})
}
