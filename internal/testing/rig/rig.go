// Package rig runs one test on every driver: real sockets for epoll and
// portable, and the seeded simulator on a virtual clock.
package rig

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/sim"
)

// Patience bounds every wait, so that a broken test fails and does not hang.
const Patience = time.Minute

// Choppy cuts and delays I/O but loses nothing, so no test's outcome may depend on it.
var Choppy = sim.Faults{Short: 0.5, Delay: 0.1, MaxDelay: time.Millisecond}

// Rig is one driver, with clients for it and a log.
type Rig struct {
	*testing.T
	// Driver is the name to configure.
	Driver string
	// Logs collects what Logger is given.
	*Logs

	sim *sim.Network // nil on real sockets
}

// Client is a blocking TCP or Unix connection.
type Client interface {
	net.Conn
	CloseWrite() error
}

// Each runs test on every driver.
func Each(t *testing.T, test func(*Rig)) {
	t.Helper()
	Real(t, test)
	t.Run("sim", func(t *testing.T) { Simulate(t, Seed(t), Choppy, test) })
}

// Real runs test on the drivers that use the system's sockets.
func Real(t *testing.T, test func(*Rig)) {
	t.Helper()
	for _, name := range []string{"epoll", "portable"} {
		if name != "epoll" || runtime.GOOS == "linux" {
			t.Run(name, func(t *testing.T) { test(&Rig{T: t, Driver: name, Logs: newLogs(t)}) })
		}
	}
}

var simulations atomic.Int64

// Simulate runs test on a simulated network, and fails it if a socket is left open or a loop's assertion fails.
func Simulate(t *testing.T, seed uint64, faults sim.Faults, test func(*Rig)) {
	t.Helper()
	returned := false // a goroutine that is left blocked makes synctest panic
	defer func() {
		if t.Failed() || !returned && !t.Skipped() {
			t.Logf("the network's seed was %d; ROTA_SEED sets it", seed)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		r := &Rig{T: t, Driver: fmt.Sprint("sim", simulations.Add(1)), Logs: newLogs(t), sim: sim.New(seed, faults)}
		t.Cleanup(driver.Register(r.Driver, r.sim))
		t.Cleanup(func() {
			if err := r.sim.Violation(); err != nil {
				t.Error(err)
			}
			if open := r.sim.Open(); open > 0 {
				t.Errorf("%d sockets were left open", open)
			}
		})
		test(r)
	})
	returned = true
}

// Seed returns ROTA_SEED, or 1.
func Seed(t *testing.T) uint64 {
	t.Helper()
	text := os.Getenv("ROTA_SEED")
	if text == "" {
		return 1
	}
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("ROTA_SEED: %v", err)
	}
	return seed
}

// Simulated reports whether the network and the clock are virtual.
func (r *Rig) Simulated() bool { return r.sim != nil }

// Connect dials to. The caller closes the client.
func (r *Rig) Connect(to net.Addr) (Client, error) {
	if r.sim != nil {
		client, err := r.sim.Connect(driver.Address{Network: to.Network(), Name: to.String()})
		if err != nil {
			return nil, err
		}
		return client, nil
	}
	conn, err := net.DialTimeout(to.Network(), to.String(), Patience)
	if err != nil {
		return nil, err
	}
	return conn.(Client), nil
}

// Dial is Connect for a client that lasts no longer than the test or Patience.
func (r *Rig) Dial(to net.Addr) Client {
	r.Helper()
	client, err := r.Connect(to)
	r.Must(err)
	r.Cleanup(func() { client.Close() })
	r.Must(client.SetDeadline(time.Now().Add(Patience)))
	return client
}

// ConnectUDP returns a blocking UDP socket that is connected to to. The caller closes it.
func (r *Rig) ConnectUDP(to net.Addr) (net.Conn, error) {
	if r.sim != nil {
		return r.sim.ConnectUDP(to.(*net.UDPAddr).AddrPort()), nil
	}
	return net.Dial("udp", to.String())
}

// DialUDP is ConnectUDP for a client that lasts no longer than the test or Patience.
func (r *Rig) DialUDP(to net.Addr) net.Conn {
	r.Helper()
	client, err := r.ConnectUDP(to)
	r.Must(err)
	r.Cleanup(func() { client.Close() })
	r.Must(client.SetDeadline(time.Now().Add(Patience)))
	return client
}

// Reset closes a TCP client with a reset.
func (r *Rig) Reset(client Client) {
	r.Helper()
	r.Must(client.(interface{ SetLinger(int) error }).SetLinger(0))
	r.Must(client.Close())
}

// Must fails the test at once on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Receive returns the next value of events, or fails the test after Patience.
func Receive[T any](t testing.TB, events <-chan T) T {
	t.Helper()
	select {
	case event := <-events:
		return event
	case <-time.After(Patience):
		t.Fatal("the event never came")
		panic("unreachable")
	}
}

// Eventually waits for a state that no event announces, or fails the test after Patience.
func (r *Rig) Eventually(what string, reached func() bool) {
	r.Helper()
	for deadline := time.Now().Add(Patience); !reached(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}
