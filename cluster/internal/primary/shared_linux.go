package primary

import (
	"fmt"
	"os/exec"
	"strconv"

	"github.com/rota/rota/internal/base/shm"
)

// membership is a worker's place in the shared memory. It is the zero value if there is none.
type membership struct {
	region *shm.Region
	number int
}

// join has cmd inherit the shared memory.
func join(cmd *exec.Cmd) (membership, error) {
	region := shm.Current()
	if region == nil {
		return membership{}, nil
	}
	number, err := region.Join()
	if err != nil {
		return membership{}, err
	}
	cmd.ExtraFiles[shm.InheritedFD-firstExtraFD] = region.File()
	cmd.Env = append(cmd.Env, shm.MemberVariable+"="+strconv.Itoa(number))
	return membership{region, number}, nil
}

// activate lets the worker's release set the service's limits.
func (m membership) activate(g *generation) {
	if m.region != nil {
		m.region.Activate(m.number, g.release)
	}
}

// deactivate keeps the worker from taking a singleton's lock.
func (m membership) deactivate() {
	if m.region != nil {
		m.region.Activate(m.number, 0)
	}
}

// leave returns the permits of a worker that has exited.
func (m membership) leave() error {
	if m.region == nil {
		return nil
	}
	if err := m.region.Leave(m.number); err != nil {
		return fmt.Errorf("its permits could not be returned: %w", err)
	}
	return nil
}
