package cluster

// This file is the clients of a running scenario.

import (
	"encoding/json"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

type caller struct {
	rig.Client
	r *rig.Rig
}

// call connects and sends a request, whether or not anybody has accepted yet.
func (s *service) call() caller {
	s.r.Helper()
	return caller{s.r.Dial(s.addr), s.r}.send("who")
}

func (s *service) calls(n int) (callers []caller) {
	s.r.Helper()
	for range n {
		callers = append(callers, s.call())
	}
	return callers
}

func (c caller) send(request string) caller {
	c.r.Helper()
	_, err := io.WriteString(c, request)
	c.r.Must(err)
	return c
}

func (c caller) answer() (who identity) {
	c.r.Helper()
	c.r.Must(json.NewDecoder(c).Decode(&who))
	return who
}

// finish reads the answer and leaves.
func (c caller) finish() identity {
	c.r.Helper()
	defer c.Close()
	return c.answer()
}

// expectTurnedAway takes a reset as well, since the request was never read.
func (c caller) expectTurnedAway() {
	c.r.Helper()
	if text, err := io.ReadAll(c); len(text) > 0 || err != nil && !strings.Contains(err.Error(), "reset") {
		c.r.Errorf("read %q and %v, want the end", text, err)
	}
}

// reach returns a connection to the worker with that ID.
func (s *service) reach(id int) (c caller, who identity) {
	s.r.Helper()
	s.r.Eventually("the worker answers", func() bool {
		c = s.call()
		if who = c.answer(); who.ID != id {
			c.Close()
		}
		return who.ID == id
	})
	return c, who
}

func (s *service) identify(id int) identity {
	s.r.Helper()
	c, who := s.reach(id)
	c.Close()
	return who
}

// spin puts worker 0 into a CPU loop, until the file "enough" is written.
func (s *service) spin() (caller, identity) {
	s.r.Helper()
	c, who := s.reach(0)
	c.send("spin")
	s.AwaitLog(`\d+ spins`)
	return c, who
}

// trafficClients make one connection for each request, and never retry.
const trafficClients = 3

// underTraffic returns the errors of the requests that were made before, during and after change.
func (s *service) underTraffic(change func()) (failures []error) {
	var mu sync.Mutex
	var clients sync.WaitGroup
	var done atomic.Bool
	var made atomic.Int64
	defer done.Store(true)
	for range trafficClients {
		clients.Go(func() {
			for ; !done.Load(); time.Sleep(2 * time.Millisecond) {
				if _, err := inquire(&net.Dialer{}, s.addr); err != nil {
					mu.Lock()
					failures = append(failures, err)
					mu.Unlock()
				}
				made.Add(1)
			}
		})
	}
	flow := func() {
		enough := made.Load() + 20
		s.r.Eventually("requests flow", func() bool { return made.Load() >= enough })
	}
	flow()
	change()
	flow()
	done.Store(true)
	clients.Wait()
	return failures
}

func inquire(dialer *net.Dialer, addr net.Addr) (who identity, err error) {
	conn, err := dialer.Dial(addr.Network(), addr.String())
	if err != nil {
		return who, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(rig.Patience / 2)) // a failure shows in the write
	if _, err = io.WriteString(conn, "who"); err == nil {
		err = json.NewDecoder(conn).Decode(&who)
	}
	return who, err
}
