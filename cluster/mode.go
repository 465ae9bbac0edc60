package cluster

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/ipc/workerlink"
)

// Mode says what a cluster's workers are, in any letter case.
type Mode string

// The modes.
const (
	// WorkerMode runs them as loops of this process.
	WorkerMode Mode = "worker"
	// ProcessMode runs each in a process of its own, which is this program started again. It needs Linux.
	ProcessMode Mode = "process"
)

const modeVariable = setting.ModeVariable

// resolve is given the variable that m came from, if any, for its error.
func (m Mode) resolve(variable string) (Mode, error) {
	text := string(m)
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "", "worker", "workers":
		return WorkerMode, nil
	case "process", "processes":
		return ProcessMode, nil
	default:
		return WorkerMode, fmt.Errorf("unknown %s %q: write worker or process", cmp.Or(variable, "mode"), text)
	}
}

// Role is the part that this process plays in a cluster.
type Role uint8

// The roles.
const (
	// Standalone is the only process in [WorkerMode].
	Standalone Role = iota
	// Primary accepts connections and supervises workers, in [ProcessMode]. It runs no handler for a connection.
	Primary
	// WorkerProcess has one worker, and was started by a primary.
	WorkerProcess
)

// Serves reports whether handlers run in this process, which then needs what they do, such as a database.
func (r Role) Serves() bool { return r != Primary }

func (r Role) String() string {
	switch r {
	case Primary:
		return "primary"
	case WorkerProcess:
		return "worker process"
	default:
		return "standalone"
	}
}

func (m Mode) role() Role {
	switch mode, _ := m.resolve(""); { // Start reports the error
	case mode == WorkerMode:
		return Standalone
	case workerlink.IsWorker():
		return WorkerProcess
	default:
		return Primary
	}
}
