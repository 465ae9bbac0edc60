package semaphore

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/setting"
)

// NoQueue is the [Config.Queue] that refuses at once whoever would have to wait.
const NoQueue = -1

// Config describes a semaphore. A zero field takes its default.
type Config struct {
	_ setting.Growable

	// Name labels its metrics, where those of one name add up. The default is the file and line that made it.
	Name string
	// Limit is the total weight that may be held at once. By default the semaphore finds it, and keeps
	// adjusting it, from how long permits are held. That suits calls to one dependency. A [Keyed] needs a Limit.
	Limit int
	// MaxLimit bounds a limit that is found. The default is 10,000.
	MaxLimit int
	// Queue is how many may wait, or [NoQueue]. The default is 1,024.
	Queue int
	// Timeout bounds each wait. The default is 10 s.
	Timeout time.Duration
	// FullWaits lets each waiter wait out its Timeout even in an overload. It is for work that is worth as much late.
	FullWaits bool
	// Shared makes the limit hold for all of a service's processes together. It needs a Name, by which
	// processes and releases know it. Queue is still each process's own. Outside process mode it changes nothing.
	Shared bool
}

func (cfg Config) withDefaults(problems *setting.Problems) Config {
	switch {
	case cfg.Limit < 0:
		problems.Add(fmt.Errorf("a semaphore's Limit is %d: it must be positive, or zero to have it found", cfg.Limit))
	case cfg.Limit > 0 && cfg.MaxLimit != 0:
		problems.Add(errors.New("MaxLimit is for a limit that is found: leave out either it or Limit"))
	}
	if cfg.Shared && strings.TrimSpace(cfg.Name) == "" {
		problems.Add(errors.New("a Shared semaphore needs a Name, by which processes and releases know it"))
	}
	setting.Default(problems, "MaxLimit", &cfg.MaxLimit, 10_000)
	if cfg.Queue != NoQueue {
		setting.Default(problems, "Queue", &cfg.Queue, 1024)
	}
	setting.Default(problems, "Timeout", &cfg.Timeout, 10*time.Second)
	return cfg
}
