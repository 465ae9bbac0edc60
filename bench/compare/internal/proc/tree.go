//go:build linux

package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// clockTick is the unit of times in /proc/PID/stat, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// member is one of a server's processes.
type member struct {
	pid, parent int
	reapedCPU   time.Duration // Of the children that it has waited for.
}

// tree returns the server's first process, followed by all its descendants.
func (s *Server) tree() ([]member, error) {
	// Once it is reaped, its id may be a stranger's.
	if err := s.cmd.Process.Signal(syscall.Signal(0)); err != nil {
		return nil, fmt.Errorf("find the server: %w", err)
	}
	root, err := readMember(s.cmd.Process.Pid)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	children := make(map[int][]member)
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if m, err := readMember(pid); err == nil { // Or else it has just ended.
				children[m.parent] = append(children[m.parent], m)
			}
		}
	}
	members := []member{root}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].pid]...)
	}
	return members, nil
}

func readMember(pid int) (member, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return member{}, err
	}
	// The name comes before these fields, and may hold anything.
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	const parentField, childUserField, childSystemField = 1, 13, 14
	if len(fields) <= childSystemField {
		return member{}, fmt.Errorf("process %d has the status %q", pid, text)
	}
	parent, parentErr := strconv.Atoi(string(fields[parentField]))
	user, userErr := strconv.Atoi(string(fields[childUserField]))
	system, systemErr := strconv.Atoi(string(fields[childSystemField]))
	return member{pid, parent, time.Duration(user+system) * clockTick}, errors.Join(parentErr, userErr, systemErr)
}

// sum adds up a quantity over the server's processes. It is for when none is ending.
func sum[T ~int64](s *Server, read func(member) (T, error)) (total T, err error) {
	members, err := s.tree()
	if err != nil {
		return 0, err
	}
	for _, m := range members {
		part, err := read(m)
		if err != nil {
			return 0, err
		}
		total += part
	}
	return total, nil
}

// KillWorker sends SIGKILL to a descendant of the server. It refuses any other process.
func (s *Server) KillWorker(pid int) error {
	members, err := s.tree()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(members[1:], func(m member) bool { return m.pid == pid }) {
		return fmt.Errorf("process %d is not one of the server's workers", pid)
	}
	return syscall.Kill(pid, syscall.SIGKILL)
}

// killTree leaves no worker to drain on the core during the next turn. The
// first process goes first, or it would replace the others.
func (s *Server) killTree() error {
	members, _ := s.tree()
	var descendants []*os.Process
	for _, m := range members[min(1, len(members)):] {
		// The handle stays true if the worker ends by itself meanwhile.
		if process, err := os.FindProcess(m.pid); err == nil {
			descendants = append(descendants, process)
		}
	}
	err := s.cmd.Process.Kill()
	for _, process := range descendants {
		_ = process.Kill()
		_ = process.Release()
	}
	return err
}
