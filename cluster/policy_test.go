package cluster

import (
	"cmp"
	"errors"
	"net/netip"
	"runtime"
	"slices"
	"testing"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/testing/rig"
)

func TestPolicySpellings(t *testing.T) {
	for text, want := range map[Policy]Policy{
		"": RoundRobin, "RoundRobin": RoundRobin, " least_connections\n": LeastConnections, "Source Hash": SourceHash, "KERNEL": Kernel,
	} {
		if got, err := text.resolve(); got != want || err != nil {
			t.Errorf("%q gave %q and %v, want %q", text, got, err, want)
		}
	}
	expectMention(t, New(Config{Policy: "random"}).Start(t.Context()), `unknown policy "random"`, "least-connections")
}

func TestModeComesFromTheConfigOrElseTheEnvironment(t *testing.T) {
	for _, c := range []struct {
		mode     Mode
		variable string
		want     Role
	}{
		{"", "", Standalone}, {"", " Process\n", Primary}, {"", "workers", Standalone}, {" ", "processes", Primary},
		{WorkerMode, "process", Standalone}, {"PROCESS", "worker", Primary}, {ProcessMode, "nonsense", Primary},
	} {
		t.Setenv(modeVariable, c.variable)
		if got := New(Config{Mode: c.mode}).Role(); got != c.want {
			t.Errorf("%q with %q in the environment makes a %v, want a %v", c.mode, c.variable, got, c.want)
		}
	}
	expectMention(t, New(Config{}).Start(t.Context()), `unknown ROTA_MODE "nonsense"`, "worker or process")
	expectMention(t, New(Config{Mode: "fork"}).Start(t.Context()), `unknown mode "fork"`)
}

func TestReloadAndScaleNeedAPrimaryThatRuns(t *testing.T) {
	for mode, want := range map[Mode]error{WorkerMode: errors.ErrUnsupported, ProcessMode: errNotStarted} {
		c := New(Config{Mode: mode})
		expectIs(t, c.Reload(t.Context()), want)
		expectIs(t, c.Scale(t.Context(), 2), want)
	}
}

// placeOf returns the worker that SourceHash gives source to.
func placeOf(source netip.Addr, workers int, absent ...int) int {
	var ids []int
	for id := range workers {
		if !slices.Contains(absent, id) {
			ids = append(ids, id)
		}
	}
	return slices.MaxFunc(ids, func(a, b int) int { return cmp.Compare(balance.Affinity(source, a), balance.Affinity(source, b)) })
}

func TestSourceHashKeepsAClientWithItsWorkerUnlessThatStalls(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		f, ln := serve(r, Config{Workers: 3, Policy: SourceHash}, identify)
		first := call(r, ln)
		answer(r, first)
		source := balance.AddrPort(first.LocalAddr()).Addr()
		own := placeOf(source, 3)
		expectRun := func(id int) {
			r.Eventually("one worker gets all", func() bool { return slices.Equal(answers(r, ln, 4), []int{id, id, id, id}) })
		}
		expectRun(own)
		release := f.stall(own)
		expectRun(placeOf(source, 3, own))
		release()
		expectRun(own)
	})
}

func TestLeastConnectionsFillsTheEmptiestWorker(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		f, ln := serve(r, Config{Workers: 2, Policy: LeastConnections}, identify)
		var held [2][]rig.Client
		add := func() {
			client := call(r, ln)
			id := answer(r, client)
			held[id] = append(held[id], client)
		}
		for len(held[0]) < 6 {
			add()
		}
		r.Eventually("the emptier one gets five in a row", func() bool {
			for _, client := range held[1] {
				client.Close()
			}
			r.Eventually("they are closed", func() bool { return f.workers[1].load() == 0 })
			before := len(held[0])
			for range 5 {
				add()
			}
			return len(held[0]) == before
		})
	})
}

func TestEveryPolicyServesUpToALimitThatChanges(t *testing.T) {
	for _, policy := range []Policy{RoundRobin, LeastConnections, SourceHash, Kernel} {
		t.Run(string(policy), func(t *testing.T) {
			eachSize(t, func(r *rig.Rig, workers int) {
				if policy == Kernel && runtime.GOOS != "linux" {
					r.Skip("only Linux spreads connections over sockets")
				}
				f, ln := serve(r, Config{Workers: workers, Policy: policy}, identify)
				ln.SetMaxConnections(2)
				for range 2 {
					answer(r, call(r, ln))
				}
				waiting := crowd(r, ln, 6)
				r.AwaitLog("at the connection limit")
				settle(r)
				expectEqual(r, []int{ln.Connections()}, 2)
				ln.SetMaxConnections(0)
				for _, client := range waiting {
					answer(r, client)
				}
				expectEqual(r, []int{f.WorkerCount(), ln.Connections()}, workers, 8)
			})
		})
	}
}

func TestKernelPolicyReachesEveryWorkerAndFreesItsPort(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux spreads connections over sockets")
	}
	rig.Each(t, func(r *rig.Rig) {
		f, ln := serve(r, Config{Workers: 3, Policy: Kernel}, identify)
		rival := newFixture(r, Config{Workers: 2, Policy: Kernel})
		rival.Listen(ln.Addr().String(), identify)
		expectMention(r, rival.begin(), "address already in use")

		reached := map[int]bool{}
		r.Eventually("all have answered", func() bool {
			client := call(r, ln)
			defer client.Close()
			reached[answer(r, client)] = true
			return len(reached) == 3
		})
		r.Must(f.shutDown())
		expectFree(r, ln.Addr())
	})
}
