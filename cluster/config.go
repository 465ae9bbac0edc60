package cluster

import (
	"time"

	"github.com/rota/rota/internal/procs"
	"github.com/rota/rota/internal/setting"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// Config describes a cluster. A zero field takes its default.
type Config struct {
	// Workers is the number of loops. The default is GOMAXPROCS.
	Workers int
	// MaxConnections bounds the accepted connections of all listeners together.
	// The default is the process's descriptor limit, less a reserve for other uses.
	MaxConnections int
	// DrainTimeout is how long a stop waits for connections. The default is 30 s.
	DrainTimeout time.Duration
	// Loop configures each worker's loop and its connections.
	Loop reactor.Config
	// OnStart runs as a task on each worker before anything is accepted. An error fails the start.
	OnStart func(*scheduler.Task, *Worker) error
	// OnStop runs as a task on each worker whose OnStart succeeded, after its last
	// accepted connection and that connection's handler have ended.
	OnStop func(*scheduler.Task, *Worker) error
}

// maxWorkers is far beyond any machine; more is a mistake that would exhaust descriptors.
const maxWorkers = 4096

func (cfg Config) withDefaults() (Config, error) {
	var problems setting.Problems
	setting.Default(&problems, "Workers", &cfg.Workers, procs.Cores())
	setting.AtMost(&problems, "Workers", cfg.Workers, maxWorkers)
	setting.Default(&problems, "MaxConnections", &cfg.MaxConnections, connectionRoom(descriptorLimit(), cfg.Workers))
	setting.Default(&problems, "DrainTimeout", &cfg.DrainTimeout, 30*time.Second)
	return cfg, problems.Err()
}

// connectionRoom leaves descriptors for the loops, and for the program's files and outgoing connections.
func connectionRoom(descriptors, workers int) int {
	const perLoop = 3
	reserve := min(max(descriptors/16, 64), 4096) + perLoop*(workers+1)
	return max(descriptors-reserve, descriptors/4, 1)
}
