package fdpass

import (
	"context"
	"math"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// shore notes parcels by their Listener, which the tests use to number them.
type shore struct {
	room             int
	onTake           func()
	taken, returned  []int
	settled, resumed int
	report           Report
}

func (s *shore) Reserve(Parcel) bool {
	s.room--
	return s.room >= 0
}

func (s *shore) Take(p Parcel) {
	if s.taken = append(s.taken, p.Listener); s.onTake != nil {
		s.onTake()
	}
	unix.Close(p.FD)
}

func (s *shore) Returned(p Parcel) {
	s.returned = append(s.returned, p.Listener)
	unix.Close(p.FD)
}

func (*shore) Report() Report                { return sampleReport }
func (s *shore) Settled(taken int, r Report) { s.settled, s.report = s.settled+taken, r }
func (s *shore) Resumed()                    { s.resumed++ }

// crossing is a ferry whose far end nobody reads at first. Every parcel is a copy of a pipe's writing end.
type crossing struct {
	*rig.Rig
	*Ferry
	task *scheduler.Task
	near shore
	far  int
	pipe [2]int
	sent int
}

// cross runs test as a task, and then checks that every parcel was closed.
func cross(t *testing.T, test func(*crossing)) {
	c := &crossing{Rig: &rig.Rig{T: t}}
	loop, err := reactor.New(reactor.Config{})
	c.Must(err)
	ends, err := Pair()
	c.Must(err)
	c.Must(unix.Pipe2(c.pipe[:], unix.O_NONBLOCK))
	defer unix.Close(c.pipe[0])
	c.far = ends[1]
	c.Ferry, err = New(loop, ends[0], &c.near)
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
		t.Errorf("a parcel is still open: %v", err)
	}
}

func (c *crossing) send(n int, p Parcel) {
	for range n {
		p.FD, _ = unix.Dup(c.pipe[1]) // a failure shows as a returned parcel
		c.Send(p)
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
func (c *crossing) man(s *shore) *Ferry {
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

func TestPacketsOfVersion1(t *testing.T) {
	cross(t, func(c *crossing) {
		next := func() string {
			packet, n := make([]byte, 256), -1
			c.until(func() bool {
				n, _, _ = unix.Recvfrom(c.far, packet, unix.MSG_DONTWAIT)
				return n > 0
			})
			return string(packet[:max(n, 0)])
		}
		c.send(1, sampleParcel)
		expectSame(t, next(), "B\x01\x22"+parcelBytes)
		for _, packet := range []string{"Z a future type", "R\x01\x01\x05" + reportBytes + "further fields", "B\x09"} {
			_, err := unix.Write(c.far, []byte(packet))
			expectSame(t, err, nil)
		}
		expectSame(t, next(), "R\x09\x00\x05"+reportBytes)
		expectSame(t, c.near, shore{settled: 1, report: sampleReport})
	})
}

func TestWindowBoundsWhatIsAfloatAndAllArriveInOrder(t *testing.T) {
	cross(t, func(c *crossing) {
		c.send(window+batchSize+1, Parcel{})
		c.until(func() bool { return c.Overdue() > 0 })
		expectSame(t, []int{c.afloat, c.Load()}, []int{window, c.sent})
		expectSame(t, c.HasRoom(), false)
		other := &shore{room: math.MaxInt}
		defer c.man(other).Close()
		c.until(func() bool { return c.Load() == 0 })
		expectSame(t, other.taken, numbers(0, c.sent))
		expectSame(t, c.near, shore{settled: c.sent, report: sampleReport})
		expectSame(t, c.HasRoom() && c.Overdue() == 0, true)
	})
}

func TestLargeParcelsArriveOrComeBack(t *testing.T) {
	cross(t, func(c *crossing) {
		other := &shore{room: math.MaxInt}
		defer c.man(other).Close()
		c.send(40, Parcel{Unread: make([]byte, MaxUnread)})
		c.until(func() bool { return c.Load() == 0 })
		if len(other.taken) == 0 || len(other.taken)+len(c.near.returned) != c.sent {
			t.Errorf("%v were taken, and %v returned", other.taken, c.near.returned)
		}
	})
}

func TestReceiptIsSentBeforeAParcelIsUsed(t *testing.T) {
	cross(t, func(c *crossing) {
		settledAtTake := 0
		defer c.man(&shore{room: 1, onTake: func() {
			c.Receive()
			settledAtTake = c.near.settled
		}}).Close()
		c.send(1, Parcel{})
		c.until(func() bool { return c.Load() == 0 })
		expectSame(t, settledAtTake, 1)
	})
}

func TestDeclinedParcelsComeBackAndTheFerryRests(t *testing.T) {
	cross(t, func(c *crossing) {
		other := &shore{room: 2}
		far := c.man(other)
		defer far.Close()
		c.send(5, Parcel{})
		c.until(func() bool { return c.near.resumed > 0 })
		expectSame(t, other.taken, numbers(0, 2))
		expectSame(t, c.near, shore{returned: numbers(2, 5), settled: 2, resumed: 1, report: sampleReport})
		expectSame(t, c.HasRoom(), true)
	})
}

func TestRecallTakesBackWhatWasNotSeenAndProbes(t *testing.T) {
	cross(t, func(c *crossing) {
		c.send(window+3, Parcel{})
		c.until(func() bool { return c.afloat == window })
		other := &shore{room: math.MaxInt}
		far := c.man(other)
		defer far.Close()
		far.receiveOne()
		c.Recall(c.far)
		expectSame(t, c.near.returned, numbers(batchSize, c.sent))
		c.until(func() bool { return !c.probing && len(c.sailing) == 0 })
		expectSame(t, other.taken, numbers(0, batchSize))
		expectSame(t, []int{c.near.settled, c.serial}, []int{batchSize, window/batchSize + 1})
	})
}

func TestCloseHonoursADeadReceiversLastReceipt(t *testing.T) {
	cross(t, func(c *crossing) {
		c.send(batchSize+3, Parcel{})
		c.until(func() bool { return c.afloat == c.sent })
		far := c.man(&shore{room: math.MaxInt})
		far.receiveOne()
		far.unwatch()
		unix.Close(far.fd)
		unix.Close(c.far)
		c.far = -1
		c.Close()
		c.send(1, Parcel{Listener: c.sent})
		expectSame(t, c.near, shore{returned: numbers(batchSize, c.sent), settled: batchSize, report: sampleReport})
	})
}
