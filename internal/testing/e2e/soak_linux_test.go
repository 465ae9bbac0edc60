package e2e

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
)

var soakFor = flag.Duration("soak", 2*time.Second, "how long the soak lasts")

const (
	soakClients    = 12
	soakUDPClients = 2
	soakRounds     = 4 // at least; each ends in a sample
	// What may be added after the first half: pools that were still filling, and noise.
	heapSlack, goroutineSlack = 2 << 20, 40
)

type soak struct {
	*world
	process *rig.Process
	control string
	reloads int
}

func TestSoakLeavesMemoryDescriptorsAndGoroutinesFlat(t *testing.T) {
	for _, mode := range []cluster.Mode{cluster.WorkerMode, cluster.ProcessMode} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			s, random := startSoak(t, mode), rand.New(rand.NewPCG(rig.Seed(t), 2))
			idle, samples := s.sample(), []sample(nil)
			for end := time.Now().Add(*soakFor); (len(samples) < soakRounds || time.Now().Before(end)) && !t.Failed(); {
				s.round(random, min(*soakFor/soakRounds, 3*time.Second), mode == cluster.ProcessMode)
				s.Eventually("its descriptors are as many as at the start", func() bool { return s.sample().Descriptors <= idle.Descriptors })
				samples = append(samples, s.sample())
			}
			half := len(samples) / 2
			early, late := highest(samples[:half]), highest(samples[half:])
			t.Logf("%d whole exchanges, %d clients cut off with cause, %d reloads. Idle: %+v; first half: %+v; second half: %+v",
				s.served.Load(), s.excused.Load(), s.reloads, idle, early, late)
			if late.Heap > early.Heap+heapSlack || late.Goroutines > early.Goroutines+goroutineSlack || s.served.Load() == 0 {
				t.Error("it is not flat")
			}
			s.process.Signal(syscall.SIGTERM)
			if s.process.ExitCode() != 0 || strings.Contains(s.process.Logged(), "level=ERROR") || strings.Contains(s.process.Logged(), "DATA RACE") {
				t.Error("the service failed")
			}
		})
	}
}

func startSoak(t *testing.T, mode cluster.Mode) *soak {
	folder, err := os.MkdirTemp("", "rota") //nolint:usetesting // a socket's path must be short
	r, certificate := &rig.Rig{T: t}, certs.New(t, "localhost")
	r.Must(err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	certificate.Write(t, filepath.Join(folder, certFile), filepath.Join(folder, keyFile))
	s := &soak{control: filepath.Join(folder, "control"), world: &world{
		Rig: r, tls: certificate.Client(), stall: 20 * time.Millisecond, freeze: 300 * time.Millisecond, patience: rig.Patience,
		draining: func() bool { return mode == cluster.ProcessMode }, stopped: func() bool { return false },
	}}
	cmd := exec.Command(rig.Self(t))
	cmd.Env = []string{programVariable + "=" + folder, "ROTA_MODE=" + string(mode), controlsock.Variable + "=" + s.control}
	s.process = rig.StartFor(t, cmd, *soakFor+2*rig.Patience)
	r.Must(json.Unmarshal([]byte(s.process.AwaitLog(`serving (\S+)\n`)[1]), &s.addresses))
	return s
}

func (s *soak) round(random *rand.Rand, length time.Duration, reload bool) {
	var clients sync.WaitGroup
	defer clients.Wait()
	end := time.Now().Add(length)
	for range soakClients {
		seeds := rand.New(rand.NewPCG(random.Uint64(), 0))
		clients.Go(func() {
			for time.Now().Before(end) && !s.Failed() {
				s.visit(seeds.Uint64())
			}
		})
	}
	for range soakUDPClients {
		seeds := rand.New(rand.NewPCG(random.Uint64(), 0))
		clients.Go(func() {
			for time.Now().Before(end) && !s.Failed() {
				s.visitUDP(seeds.Uint64())
			}
		})
	}
	if reload {
		time.Sleep(time.Duration(random.Int64N(int64(length)))) // at any point of the round
		_, err := controlsock.Ask[cluster.Status](s.Context(), s.control, controlsock.Request{Command: controlsock.Reload})
		s.Must(err)
		s.reloads++
	}
}

func (s *soak) sample() (taken sample) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: rig.Patience}
	response, err := client.Get("http://" + s.addresses[plainDoor] + "/sample")
	s.Must(err)
	defer response.Body.Close()
	s.Must(json.NewDecoder(response.Body).Decode(&taken))
	return taken
}

func highest(samples []sample) (most sample) {
	for _, s := range samples {
		most = sample{max(most.Heap, s.Heap), max(most.Descriptors, s.Descriptors), max(most.Goroutines, s.Goroutines)}
	}
	return most
}
