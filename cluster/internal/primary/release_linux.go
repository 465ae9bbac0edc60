package primary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/ipc/workerlink"
)

// releaseCheck finds what a new release asks of the primary that the running one cannot give. It is loop-only.
type releaseCheck struct {
	own *workerlink.Release
	// first is the same release as a worker sees it. Where the two differ, the program derives
	// a setting from its process, as from GOMAXPROCS or its PID, and a worker's value says nothing.
	first   *workerlink.Release
	workers int // the setting of the release that serves
}

// learn is given the description of each worker that is not part of a reload.
func (c *releaseCheck) learn(r *workerlink.Release) {
	if c.first == nil && r != nil {
		c.first, c.workers = r, r.Workers
	}
}

// applied follows a reload that succeeded.
func (c *releaseCheck) applied(r *workerlink.Release) {
	if r != nil {
		c.workers = r.Workers
	}
}

func (c *releaseCheck) check(r *workerlink.Release) error {
	first := cmp.Or(c.first, c.own)
	var problems []string
	// A name that only one side has belongs to another version of Rota.
	for _, name := range slices.Sorted(maps.Keys(r.Fixed)) {
		if own, known := c.own.Fixed[name]; known && own == first.Fixed[name] && own != r.Fixed[name] {
			problems = append(problems, fmt.Sprintf("changes %s from %q to %q", name, own, r.Fixed[name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Handlers)) {
		own, has := c.own.Handlers[name]
		_, hadInWorker := first.Handlers[name]
		if !has && !hadInWorker {
			problems = append(problems, "adds "+name)
		} else if has && own != r.Handlers[name] {
			problems = append(problems, fmt.Sprintf("changes the messages of %s from %s to %s", name, own, r.Handlers[name]))
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("the release %s, which a reload cannot do, as the primary stays: restart the service instead", strings.Join(problems, ", and "))
	}
	return nil
}

// size returns the number of workers for a release. One that keeps the setting also keeps the result of a scaling.
func (c *releaseCheck) size(r *workerlink.Release, running int) int {
	if r == nil || r.Workers == c.workers {
		return running
	}
	return cmp.Or(r.Workers, procs.Cores())
}

// derivesWorkers reports whether the release that was started computes Workers from its process.
func (c *releaseCheck) derivesWorkers() bool {
	return c.first != nil && c.first.Workers != c.own.Workers
}
