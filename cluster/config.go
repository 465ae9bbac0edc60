package cluster

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// Config describes a cluster. A zero field takes the value of its environment variable, such as
// ROTA_WORKERS or ROTA_DRAIN_TIMEOUT, or else its default. That goes for Supervision and Loop too.
type Config struct {
	// Mode is by default what ROTA_MODE says, or else [WorkerMode].
	Mode Mode
	// Workers is the number of loops, or of worker processes. The default is GOMAXPROCS.
	Workers int
	// Policy is by default [RoundRobin].
	Policy Policy
	// Supervision is how the workers are looked after.
	Supervision Supervision
	// MaxConnections bounds the accepted connections of all listeners together, in each
	// process. The default is the descriptor limit, less a reserve for other uses.
	MaxConnections int
	// DrainDelay is how long a stop goes on serving while readiness fails, so that
	// a load balancer turns away first. By default it does not.
	DrainDelay time.Duration
	// DrainTimeout is how long a stop or a reload waits for connections. The default is 30 s.
	DrainTimeout time.Duration
	// DrainSpread is the time over which a reload ends the connections that cannot move, so that
	// their clients do not all return at once. It is at most half of their drain timeout. The
	// default is a third of that, or 100 ms for each of a worker's connections if that is less.
	DrainSpread time.Duration
	// Loop configures each worker's loop and its connections.
	Loop reactor.Config
	// OnStart runs as a task on each worker before anything is accepted. An error fails the start.
	// Work that is to outlive it belongs in [Worker.Go].
	OnStart func(*scheduler.Task, *Worker) error
	// OnStop runs as a task on each worker whose OnStart succeeded, after its last
	// accepted connection and that connection's handler have ended.
	OnStop func(*scheduler.Task, *Worker) error
}

// Supervision is how a primary looks after its worker processes. A zero field takes its environment
// variable, such as ROTA_HANG_TIMEOUT, or else its default. Only HangTimeout and ControlSocket
// have a meaning in [WorkerMode] too.
type Supervision struct {
	// StartTimeout is how long a worker has to become ready. The default is 30 s.
	StartTimeout time.Duration
	// HangTimeout is how long a loop may go without polling. Then a worker
	// process is killed and replaced. In WorkerMode liveness fails and, if the loop has spent
	// that time waiting on one lock, the cluster stops with [ErrDeadlock]. The default is 10 s.
	HangTimeout time.Duration
	// MaxMemory is the resident size, in bytes, above which a worker is replaced as in a reload. By default there is none.
	MaxMemory int64
	// MaxRestarts bounds the replacements of each worker within RestartWindow.
	// A further one waits until the window has room. The defaults are 10 and 1 minute.
	MaxRestarts   int
	RestartWindow time.Duration
	// MaxDraining bounds the generations that drain at once. A further reload waits
	// up to StartTimeout for one to end, and then fails. The default is 32.
	MaxDraining int
	// QueueTimeout closes a connection that has waited this long in the primary, as when all workers are down. The default is 10 s.
	QueueTimeout time.Duration
	// ControlSocket is the path of the socket for the rota command, or "off". The default is what ROTA_CONTROL
	// says; without that, a primary has one where the command finds it, and WorkerMode has none.
	ControlSocket string
	// OnEvent is called for each event, in order, on a goroutine of its own. By default they go to the logger.
	OnEvent func(Event)
}

// maxWorkers is far beyond any machine; more is a mistake that would exhaust descriptors.
const maxWorkers = 4096

func (cfg Config) withDefaults(role Role, env *setting.Environment) (Config, error) {
	var problems setting.Problems
	problems.Add(env.Err())
	var err error
	cfg.Mode, err = cfg.Mode.resolve(env.Source("Mode"))
	problems.Add(err)
	cfg.Policy, err = cfg.Policy.resolve()
	problems.Add(setting.Blame(err, "Policy"))
	setting.Default(&problems, "Workers", &cfg.Workers, procs.Cores())
	setting.AtMost(&problems, "Workers", cfg.Workers, maxWorkers)
	if role == WorkerProcess {
		cfg.Workers = 1
	}
	setting.Default(&problems, "MaxConnections", &cfg.MaxConnections, connectionRoom(procs.DescriptorLimit(), cfg.Workers))
	setting.Default(&problems, "DrainDelay", &cfg.DrainDelay, 0)
	setting.Default(&problems, "DrainTimeout", &cfg.DrainTimeout, 30*time.Second)
	setting.Default(&problems, "DrainSpread", &cfg.DrainSpread, 0)

	s := &cfg.Supervision
	setting.Default(&problems, "StartTimeout", &s.StartTimeout, 30*time.Second)
	setting.Default(&problems, "HangTimeout", &s.HangTimeout, 10*time.Second)
	setting.Default(&problems, "MaxMemory", &s.MaxMemory, 0)
	setting.Default(&problems, "MaxRestarts", &s.MaxRestarts, 10)
	setting.Default(&problems, "RestartWindow", &s.RestartWindow, time.Minute)
	setting.Default(&problems, "MaxDraining", &s.MaxDraining, 32)
	setting.Default(&problems, "QueueTimeout", &s.QueueTimeout, 10*time.Second)
	return cfg, problems.Err()
}

func (cfg *Config) logger() *slog.Logger { return cmp.Or(cfg.Loop.Logger, slog.Default()) }

// connectionRoom leaves descriptors for the loops, and for the program's files and outgoing connections.
func connectionRoom(descriptors, workers int) int {
	const perLoop = 4
	reserve := min(max(descriptors/16, 64), 4096) + perLoop*(workers+1)
	return max(descriptors-reserve, descriptors/4, 1)
}
