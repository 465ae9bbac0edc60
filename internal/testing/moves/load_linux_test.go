package moves

import (
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
)

var (
	reloads     = flag.Int("reloads", 4, "how many reloads the busy connections go through")
	connections = flag.Int("connections", 120, "how many connections move")
	pace        = flag.Duration("pace", 20*time.Millisecond, "how long a busy client waits between a reply and its next message")
)

// samples returns those of the primary and of the only worker.
func (s *site) samples() (taken [2]Sample) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: rig.Patience}
	response, err := client.Get("http://" + s.addresses["http"] + "/samples")
	s.Must(err)
	defer response.Body.Close()
	s.Must(json.NewDecoder(response.Body).Decode(&taken))
	return taken
}

// connectMany opens as many connections as the flag says, of each kind in turn.
func (s *site) connectMany(kinds ...kind) []*client {
	const atOnce = 16
	clients := make([]*client, *connections)
	var connecting sync.WaitGroup
	for first := range atOnce {
		connecting.Go(func() {
			for i := first; i < len(clients); i += atOnce {
				clients[i] = s.connect(kinds[i%len(kinds)], func(cfg *tls.Config) { cfg.CurvePreferences = []tls.CurveID{tls.X25519} })
			}
		})
	}
	connecting.Wait()
	equal(s, "a client failed to connect", s.Failed(), false)
	return clients
}

// keepBusy returns the time of each exchange.
func (c *client) keepBusy(done *atomic.Bool) (waits []time.Duration, _ error) {
	for n := 0; !done.Load(); n++ {
		asked, text := time.Now(), fmt.Sprint(c.LocalAddr(), " ", n)
		_ = c.SetDeadline(asked.Add(rig.Patience)) // these fail only if the read does
		_, _ = c.Write(c.frame("echo " + text))
		answer, err := c.receive()
		if err != nil {
			return waits, fmt.Errorf("%v: %w", c.kind, err)
		}
		if r, err := c.parse(answer); err != nil || r.text != text {
			return waits, fmt.Errorf("%v: got %q for %q", c.kind, answer, text)
		}
		waits = append(waits, time.Since(asked))
		time.Sleep(*pace)
	}
	return waits, nil
}

func TestReloadsUnderBusyConnectionsCloseNoneAndLeakNothing(t *testing.T) {
	s := start(t, Settings{})
	clients := s.connectMany(allKinds...)
	var running sync.WaitGroup
	var done atomic.Bool
	waits := make([][]time.Duration, len(clients))
	for i, c := range clients {
		running.Go(func() {
			time.Sleep(*pace * time.Duration(i) / time.Duration(len(clients)))
			var err error
			if waits[i], err = c.keepBusy(&done); err != nil {
				t.Error(err)
			}
		})
	}
	defer running.Wait()
	defer done.Store(true)
	s.reload()
	early, began := s.samples(), time.Now()
	for range *reloads - 1 {
		s.reload()
	}
	took := time.Since(began)
	done.Store(true)
	running.Wait()
	late := s.samples()
	for _, c := range clients {
		c.wantAlive()
	}
	moves, all := s.status().Moves, slices.Concat(waits...)
	slices.Sort(all)
	t.Logf("%+v in %v; %d exchanges, median %v, 99%% %v, 99.9%% %v, longest %v; primary and worker: first %+v, last %+v", *moves, took.Round(time.Millisecond),
		len(all), all[len(all)/2], all[len(all)*99/100], all[len(all)*999/1000], all[len(all)-1], early, late)
	equal(t, "most connections moved at each reload", moves.Moved > len(clients)**reloads/2, true) // one that is on its way skips a release
	for i := range late {
		if late[i].Descriptors > early[i].Descriptors+2 || late[i].Heap > early[i].Heap+2<<20 {
			t.Errorf("it went from %+v to %+v", early[i], late[i])
		}
	}
	s.wantNoComplaint()
}

func TestIdleWebSocketsOverTLSAllMove(t *testing.T) {
	s := start(t, Settings{Workers: 2})
	clients := s.connectMany(secureWS)
	began := time.Now()
	s.reload()
	for _, c := range clients[max(len(clients)-2, 0):] {
		c.wantAlive()
	}
	t.Logf("%d moved within %v of the command", len(clients), time.Since(began))
	for _, c := range clients {
		c.wantAlive()
	}
	s.wantMoves(cluster.Moves{Moved: len(clients)})
}
