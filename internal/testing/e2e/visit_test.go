package e2e

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
)

// world is a running site, as its clients know it.
type world struct {
	*rig.Rig
	addresses map[door]string
	tls       *tls.Config
	readers   *sync.Map // the ledger's; nil where the kernel's buffers hide how far a producer is ahead

	stall, freeze, patience time.Duration
	// lossy worlds may cut anyone off: the network resets, memory is short, or the drain is.
	lossy bool
	// crowded ones have few connections, so that a relay could wait for itself, and a stop leaves a backlog.
	crowded bool
	// A gateway stands before the site, and answers 502 where that cuts a response off early.
	gateway bool
	// udpFaults says whether the network loses or reorders datagrams.
	udpFaults sim.Faults
	// draining reports whether a stop or a reload has begun, and stopped whether the listeners may have closed.
	draining, stopped func() bool

	stalled         atomic.Bool // some loop was asked to stall past the timeouts
	served, excused atomic.Int64
	moves           atomic.Int64 // that busy clients saw
}

// visit is one client on one connection.
type visit struct {
	*world
	random   *rand.Rand
	protocol string
	door     door
	wire     *wire
	conn     rig.Client // the wire, or TLS on it

	// These are for the excuse of a drain, which may close a connection that has been quiet for a second.
	asked, askedBefore time.Time
	answering          bool
	keptAlive          atomic.Bool // it has had a whole response
}

// wrongError is what no fault excuses. Any other error is a connection that ended early.
type wrongError string

func (e wrongError) Error() string { return string(e) }

func wrong(format string, args ...any) error { return wrongError(fmt.Sprintf(format, args...)) }

// isWrong includes a client that was left hanging.
func isWrong(err error) bool {
	_, is := errors.AsType[wrongError](err)
	return is || errors.Is(err, os.ErrDeadlineExceeded)
}

const proxiedClient = "192.0.2.7"

type protocol struct {
	name  string
	speak func(*visit) error
	doors []door
}

var (
	httpDoors = []door{plainDoor, plainDoor, secureDoor, proxiedDoor}
	http1     = protocol{"http/1.1", (*visit).speakHTTP1, append([]door{netDoor}, httpDoors...)}
	busyHTTP1 = protocol{"busy http/1.1", (*visit).keepBusy, httpDoors}
	protocols = []protocol{
		http1, http1, http1,
		{"h2", (*visit).speakHTTP2, []door{secureDoor}},
		{"h2 by frames", (*visit).multiplex, httpDoors},
		{"h2 by frames", (*visit).multiplex, httpDoors},
		{"events", (*visit).followEvents, httpDoors},
		{"websocket", (*visit).speakWebSocket, httpDoors},
		{"frames", (*visit).speakFrames, []door{framesDoor, sealedDoor, relayDoor}},
	}
)

// visit plays the client that seed describes, and fails the test if it is not treated as promised.
func (w *world) visit(seed uint64) { w.visitWith(seed, protocols...) }

func (w *world) visitWith(seed uint64, choices ...protocol) {
	v := &visit{world: w, random: rand.New(rand.NewPCG(seed, 0))}
	p := pick(v.random, choices...)
	if v.door = pick(v.random, p.doors...); v.door == relayDoor && w.crowded {
		v.door = framesDoor
	}
	v.protocol = p.name
	err := v.connect()
	if err == nil {
		err = p.speak(v)
	}
	if v.wire != nil {
		v.wire.Close()
	}
	if err != nil && !v.excuses(err) {
		w.Errorf("client %d, with %s at the %s door, at %s: %v", seed, p.name, v.door, time.Now().Format("04:05.000"), err)
	} else if err != nil {
		w.excused.Add(1)
	}
}

func (v *visit) connect() error {
	client, err := v.Connect(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(v.addresses[v.door])))
	if err != nil {
		return err
	}
	v.wire = &wire{Client: client, freeze: v.freeze, vice: pick(v.random, virtuous, virtuous, virtuous, dawdles, dawdles, freezes, hangsUp, resets)}
	if v.protocol == "h2" && v.wire.vice < hangsUp {
		v.wire.vice = virtuous // its client would sleep under a mutex, which stops a virtual clock
	}
	if v.wire.left.Store(int64(upTo(v.random, largestPayload))); oneIn(v.random, 2) {
		v.wire.fragments = rand.New(rand.NewPCG(v.random.Uint64(), 0))
	}
	v.conn, v.asked, v.askedBefore = v.wire, time.Now(), time.Now()
	if err = client.SetDeadline(time.Now().Add(v.patience)); err == nil && v.door == proxiedDoor {
		_, err = io.WriteString(v.wire, "PROXY TCP4 "+proxiedClient+" 192.0.2.1 1000 80\r\n")
	}
	if err == nil && (v.door == secureDoor || v.door == sealedDoor) {
		cfg := v.tls.Clone()
		if strings.HasPrefix(v.protocol, "h2") {
			cfg.NextProtos = []string{"h2"}
		}
		sealed := tls.Client(v.wire, cfg)
		v.conn, err = sealed, sealed.Handshake()
	}
	return err
}

func (v *visit) excuses(err error) bool {
	const grace, leastIdle = 900 * time.Millisecond, 500 * time.Millisecond
	switch {
	case isWrong(err):
		return false
	case v.wire == nil:
		return v.stopped()
	case v.lossy || v.wire.guilty():
		return true
	case v.door == relayDoor && v.stalled.Load(): // to the relay, that loop is a slow peer
		return true
	case v.door == netDoor && v.draining(): // net/http closes these, as it sees fit
		return true
	case v.crowded && v.door != netDoor && v.keptAlive.Load() && !v.answering && v.asked.Sub(v.askedBefore) >= leastIdle: // it made way
		return true
	case (v.crowded || v.door == relayDoor) && v.stopped():
		return !v.answering || v.door == relayDoor
	default:
		return v.draining() && !v.answering && v.asked.Sub(v.askedBefore) >= grace
	}
}

// ask sends in the background, since the answer may have to be read meanwhile. The reader notices a failure.
func (v *visit) ask(text []byte, last bool) (wait func()) {
	if oneIn(v.random, 4) {
		time.Sleep(pick(v.random, time.Millisecond, v.freeze/5))
	}
	v.askedBefore, v.asked, v.answering = v.asked, time.Now(), false
	halfClose := last && oneIn(v.random, 3)
	var writer sync.WaitGroup
	writer.Go(func() {
		if _, err := v.conn.Write(text); err == nil && halfClose {
			_ = v.conn.CloseWrite()
		}
	})
	return writer.Wait
}

// expect reads from until its end. What arrives must be want, or on an error begin it.
func expect(from io.Reader, want []byte, progress *atomic.Int64) error {
	buf := make([]byte, min(len(want)+1, 32<<10))
	for got := 0; ; {
		n, err := from.Read(buf)
		if !bytes.HasPrefix(want[got:], buf[:n]) {
			return wrong("the %d bytes after %d of %d are wrong: %.40q", n, got, len(want), buf[:n])
		}
		got += n
		progress.Store(int64(got))
		switch {
		case err == io.EOF && got < len(want):
			return wrong("%d bytes of %d were passed off as whole", got, len(want))
		case err == io.EOF:
			return nil
		case err != nil:
			return fmt.Errorf("after %d bytes of %d: %w", got, len(want), err)
		}
	}
}

// command returns a frame or a message.
func (v *visit) command() []byte {
	command := pick(v.random, echoAtOnce, echoLater)
	if oneIn(v.random, 20) {
		command = crashInstead
	}
	return slices.Concat([]byte{command}, payload(v.random.Uint64(), upTo(v.random, largestPayload/2)))
}
