package cluster

import (
	"runtime"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func TestWorkersDefaultToGOMAXPROCS(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	simulated(t, func(r *rig.Rig) {
		f, _ := serve(r, Config{}, identify)
		var ids []int
		for _, w := range f.Workers() {
			ids = append(ids, w.ID())
		}
		expectEqual(r, ids, 0, 1, 2, 3, 4)
	})
}

func TestSenselessSettingIsNamed(t *testing.T) {
	for want, cfg := range map[string]Config{
		"Workers is -1":   {Workers: -1},
		"Workers is 5000": {Workers: 5000},
		"MaxConnections":  {MaxConnections: -1},
		"DrainTimeout":    {DrainTimeout: -1},
		"WriteTimeout":    {Loop: reactor.Config{WriteTimeout: -1}},
		"pigeon":          {Loop: reactor.Config{Driver: "pigeon"}},
	} {
		expectMention(t, New(cfg).Start(t.Context()), want)
	}
}

func TestDefaultLimitLeavesDescriptorsOver(t *testing.T) {
	got := []int{connectionRoom(1, 1), connectionRoom(64, 4), connectionRoom(1024, 1), connectionRoom(1<<20, 7)}
	expectEqual(t, got, 1, 16, 1024-64-8, 1<<20-4096-32)
}
