package files

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

const (
	// refreshAge is the age from which a request reads its file again. Others use the entry meanwhile, until staleAge.
	refreshAge = 500 * time.Millisecond
	staleAge   = 900 * time.Millisecond
	// sweepAge is the age from which an entry is dropped. Until then it spares hashing a large file again.
	sweepAge = 10 * time.Second

	mostCached = 32 << 20
	// entryCost and versionCost are about what each takes, besides its name and the file's bytes.
	entryCost, versionCost = 256, 256
)

// cache is what one loop knows of the files, and of the names that have none. It is loop-only.
type cache struct {
	root    root
	core    *core.Loop
	entries map[string]*entry
	loading map[string]*load
	bytes   int
	account budget.Account
	sweep   timerwheel.Timer
}

type entry struct {
	asset  *asset
	err    error
	readAt time.Duration // on the loop's clock, from before the disk was asked
	cost   int
}

// load is a read of the disk, which all requests for that name share.
type load struct {
	ended  bool
	result *entry // nil if its task was cancelled
	end    cond.Signal
}

func newCache(l *scheduler.Loop, root root) cache {
	return cache{root: root, core: tasks.Core(l), entries: map[string]*entry{}, loading: map[string]*load{}}
}

// get awaits the disk, unless it has a recent answer.
func (c *cache) get(t *scheduler.Task, name string) (*asset, error) {
	for {
		known := c.entries[name]
		if known != nil && c.core.Recently()-known.readAt < refreshAge {
			return known.asset, known.err
		}
		shared := c.loading[name]
		if shared == nil {
			return c.load(t, name, known)
		}
		if known != nil && c.core.Now()-known.readAt < staleAge {
			return known.asset, known.err
		}
		if err := shared.end.Until(t, func() bool { return shared.ended }); err != nil {
			return nil, err
		}
		if shared.result != nil {
			return shared.result.asset, shared.result.err
		}
	}
}

func (c *cache) load(t *scheduler.Task, name string, known *entry) (*asset, error) {
	var earlier *asset
	if known != nil {
		earlier = known.asset
	}
	most := int64(largestHeld)
	if budget.Tight() {
		most = budget.Allowance
	}
	shared, e := new(load), &entry{readAt: c.core.Clock()}
	c.loading[name] = shared
	defer func() {
		delete(c.loading, name)
		shared.ended = true
		shared.end.Wake()
	}()
	e.asset, e.err = scheduler.OffloadTo(t, tasks.FilePool(t.Loop()), func(context.Context) (*asset, error) {
		return loadAsset(c.root, name, most, earlier)
	}, scheduler.Named("files: read"))
	if e.err == nil || t.Err() == nil {
		shared.result = e
	}
	if e.err == nil || errors.Is(e.err, fs.ErrNotExist) || errors.Is(e.err, fs.ErrPermission) {
		c.keep(name, e)
	}
	return e.asset, e.err
}

// keep makes room at random, in the order of a map. With entries so short-lived, a better choice would gain little.
func (c *cache) keep(name string, e *entry) {
	limit := c.limit()
	c.drop(name)
	e.cost = entryCost + 2*len(name) + e.asset.cost() // an error has the name too
	if e.cost <= limit {
		for other := range c.entries {
			if c.bytes+e.cost <= limit {
				break
			}
			c.drop(other)
		}
		c.entries[name] = e
		c.bytes += e.cost
	}
	c.account.Set(c.core.Ledger(), c, c.bytes)
	c.core.ArmBy(&c.sweep, c.core.Now()+time.Second, c)
}

// limit stops all caches growing at an eighth of the budget, so that they never make it tight, and shrinks them if others do.
func (c *cache) limit() int {
	least := int(min(budget.Limit()/256, mostCached/32))
	if budget.Tight() {
		return least
	}
	spare := max(budget.Limit()/8-budget.Estimate(), 0)
	return max(int(min(int64(c.bytes)+spare, mostCached)), least)
}

func (c *cache) drop(name string) {
	if e := c.entries[name]; e != nil {
		c.bytes -= e.cost
		delete(c.entries, name)
	}
}

// Run is the sweep, each second while there are entries.
func (c *cache) Run() {
	limit := c.limit()
	for name, e := range c.entries {
		age := c.core.Now() - e.readAt
		if c.bytes > limit || age >= sweepAge || e.asset == nil && age >= staleAge {
			c.drop(name)
		}
	}
	if len(c.entries) == 0 {
		c.Evict() // a map keeps its size
		return
	}
	c.account.Set(c.core.Ledger(), c, c.bytes)
	c.core.Arm(&c.sweep, c.core.Now()+time.Second, c)
}

// Evict implements [budget.Holder].
func (c *cache) Evict() {
	c.entries, c.bytes = map[string]*entry{}, 0
	c.account.Release()
}

func (a *asset) cost() int {
	if a == nil {
		return 0
	}
	total := versionCost + cap(a.plain.data)
	for _, v := range a.encoded {
		if v != nil {
			total += versionCost + len(v.name) + cap(v.data)
		}
	}
	return total
}
