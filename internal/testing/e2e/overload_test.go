package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rota/rota/server"
)

const overloadTime = 8 * time.Second

var computingPaths = []string{"/computes", "/awaits", "/awaits-long", "/slices", "/pool"}

// overload offers times the capacity, and checks the goodput, a cheap route beside it, and the recovery.
func (s *loadedSite) overload(load offer, times, goodput float64, cheapPath string) {
	load.rate, load.until = times*capacity, overloadTime
	heavy := s.offer(load)
	cheap := s.offer(offer{path: cheapPath, rate: 20, until: overloadTime})
	load.rate, load.from, load.until = capacity/2, overloadTime, overloadTime+4*time.Second
	after := s.offer(load)
	s.clients.Wait()
	s.wantGoodput(goodput, overloadTime, heavy)
	if cheap.share() < 0.99 {
		s.Errorf("the cheap route: %v", cheap)
	}
	if recovery := after.lastFailure - overloadTime; recovery > 2*time.Second {
		s.Errorf("it took %v to recover: %v", recovery, after)
	}
}

func TestSimulatedOverloadCostsRefusalsAndNotGoodput(t *testing.T) {
	for _, path := range append([]string{"/dependency", "/std-dependency"}, computingPaths...) {
		for _, times := range []float64{3, 10} {
			t.Run(fmt.Sprint(path[1:], times), func(t *testing.T) {
				goodput := 0.85
				if path == "/dependency" || path == "/std-dependency" {
					goodput = 0.6 // its queue is out of sight until clients give up
				}
				underLoad(t, server.Config{}, func(s *loadedSite) { s.overload(offer{path: path}, times, goodput, "/cheap") })
			})
		}
	}
}

func TestSimulatedOverloadOfOtherShapes(t *testing.T) {
	withID := func(random *rand.Rand) string { return fmt.Sprint("/mounted/items/", random.Int()) }
	withName := func(random *rand.Rand) string {
		return "/mounted/" + string([]rune{'a' + random.Int32N(8), 'a' + random.Int32N(8)})
	}
	for name, test := range map[string]struct {
		load           offer
		times, goodput float64
	}{
		"resets":               {offer{path: "/dependency", reset: true}, 5, 0.6},
		"patient clients":      {offer{path: "/pool", patience: time.Minute}, 3, 0.85},
		"half-closing clients": {offer{path: "/awaits", halfClose: true}, 5, 0.85},
		"slight":               {offer{path: "/awaits"}, 1.2, 0.85},
		"paths with IDs":       {offer{paths: withID}, 5, 0.85},
		"many paths":           {offer{paths: withName}, 5, 0.7},
	} {
		t.Run(name, func(t *testing.T) {
			underLoad(t, server.Config{}, func(s *loadedSite) { s.overload(test.load, test.times, test.goodput, "/mounted/cheap") })
		})
	}
}

func TestSimulatedOverloadFallsOnTheRouteThatShouldGiveWay(t *testing.T) {
	for _, path := range []string{"/computes", "/awaits", "/pool"} {
		other := "/other" + path
		for name, test := range map[string]struct {
			cfg   server.Config
			share float64 // of the capacity, that the spared route needs
		}{
			"the heavier":   {server.Config{}, 0.2},
			"shed first":    {server.Config{ShedFirst: []string{path}}, 0.7},
			"not shed last": {server.Config{ShedLast: []string{"/other/"}}, 0.7},
			"not exempt":    {server.Config{NeverShed: []string{other}}, 0.7},
		} {
			t.Run(path[1:]+"/"+name, func(t *testing.T) {
				underLoad(t, test.cfg, func(s *loadedSite) {
					heavy := s.offer(offer{path: path, rate: 3 * capacity, until: overloadTime})
					spared := s.offer(offer{path: other, rate: test.share * capacity, until: overloadTime})
					s.clients.Wait()
					s.wantGoodput(0.85, overloadTime, heavy, spared)
					if spared.share() < 0.99 {
						s.Errorf("the spared route: %v", spared)
					}
				})
			})
		}
	}
}

func TestSimulatedLoadsThatAreNoOverloadAreServedWhole(t *testing.T) {
	for _, path := range append([]string{"/dependency"}, computingPaths...) {
		steady := offer{path: path, rate: 0.8 * capacity, until: 15 * time.Second, patience: time.Minute}
		light := offer{path: path, rate: 0.3 * capacity, until: 10 * time.Second, patience: time.Minute}
		burst := offer{path: path, rate: 50 * capacity, from: time.Second, until: 1100 * time.Millisecond, patience: time.Minute}
		surge := offer{path: path, rate: 3 * capacity, from: time.Second, until: 1500 * time.Millisecond, patience: time.Minute}
		halfClosing := burst
		halfClosing.halfClose = true
		for name, loads := range map[string][]offer{
			"steady":             {steady},
			"burst":              {light, burst},
			"surge":              {light, surge},
			"half-closing burst": {halfClosing},
			"stall":              {steady, {path: "/stall", rate: 1e-6, from: time.Second, until: 2 * time.Second, patience: time.Minute}},
		} {
			t.Run(path[1:]+"/"+name, func(t *testing.T) {
				underLoad(t, server.Config{}, func(s *loadedSite) {
					var results []*outcomes
					for _, load := range loads {
						results = append(results, s.offer(load))
					}
					s.clients.Wait()
					for _, result := range results {
						s.wantAllServed(name, result)
					}
				})
			})
		}
	}
}

func TestSimulatedBacklogThatDrainsUnevenlyIsServedWhole(t *testing.T) {
	t.Setenv("ROTA_SEED", "21") // arrivals happen to keep pace with answers for over a second
	underLoad(t, server.Config{}, func(s *loadedSite) {
		steady := s.offer(offer{path: "/computes", rate: 0.8 * capacity, until: 15 * time.Second, patience: time.Minute})
		s.offer(offer{path: "/stall", rate: 1e-6, from: time.Second, until: 2 * time.Second, patience: time.Minute})
		s.clients.Wait()
		s.wantAllServed("steady", steady)
	})
}

func TestSimulatedSheddingEndsWhenASlowDependencyRecovers(t *testing.T) {
	const usual, slowsAt, recoversAt = giveUpAfter * 6 / 10, 2 * time.Second, 10 * time.Second
	underLoad(t, server.Config{}, func(s *loadedSite) {
		latency := func(random *rand.Rand) string {
			took := usual + time.Duration(random.Int64N(int64(usual/5)))
			if at := time.Since(s.began); at > slowsAt && at < recoversAt {
				took += (at - slowsAt) / 2
			}
			return fmt.Sprintf("/poll?for=%dms", took.Milliseconds())
		}
		s.offer(offer{paths: latency, rate: 100, until: recoversAt + 20*time.Second})
		after := s.offer(offer{paths: latency, rate: 100, from: recoversAt + 20*time.Second, until: recoversAt + 22*time.Second})
		s.clients.Wait()
		s.wantAllServed("after the recovery", after)
	})
}

func TestSimulatedLongPollsAreNotShedThoughMostClientsLeave(t *testing.T) {
	t.Run("any", leaveLongPolls)
	t.Setenv("ROTA_SEED", "6") // one window happens to have no quick answer
	t.Run("slow by chance", leaveLongPolls)
}

func leaveLongPolls(t *testing.T) {
	underLoad(t, server.Config{}, func(s *loadedSite) {
		anyLength := func(random *rand.Rand) string { return fmt.Sprintf("/poll?for=%dms", random.IntN(4000)) }
		leaving := s.offer(offer{paths: anyLength, rate: 200, until: 5 * time.Second})
		staying := s.offer(offer{paths: anyLength, rate: 20, until: 5 * time.Second, patience: time.Minute})
		halfClosing := s.offer(offer{paths: anyLength, rate: 20, until: 5 * time.Second, patience: time.Minute, halfClose: true})
		s.clients.Wait()
		s.wantAllServed("those who stay", staying)
		s.wantAllServed("those who half-close", halfClosing)
		if leaving.shed > 0 || leaving.gaveUp == 0 {
			s.Errorf("those who leave: %v", leaving)
		}
	})
}
