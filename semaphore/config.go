package semaphore

import (
	"fmt"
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
	// Limit is the total weight that may be held at once. It has no default.
	Limit int
	// Queue is how many may wait, or [NoQueue]. The default is 1,024.
	Queue int
	// Timeout bounds each wait. The default is 10 s.
	Timeout time.Duration
}

func (cfg Config) withDefaults(problems *setting.Problems) Config {
	problems.Add(checkLimit(cfg.Limit))
	if cfg.Queue != NoQueue {
		setting.Default(problems, "Queue", &cfg.Queue, 1024)
	}
	setting.Default(problems, "Timeout", &cfg.Timeout, 10*time.Second)
	return cfg
}

func checkLimit(limit int) error {
	if limit < 1 {
		return fmt.Errorf("a semaphore's Limit is %d: it must be at least 1", limit)
	}
	return nil
}
