//go:build linux

package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// buildAll returns the servers with a binary each, or marked absent. It builds
// into dir those that have none, and each package once.
func buildAll(ctx context.Context, servers []server, dir string) ([]server, error) {
	built := slices.Clone(servers)
	for i := range built {
		if err := built[i].build(ctx, dir); err != nil {
			return nil, err
		}
	}
	return built, nil
}

func (s *server) build(ctx context.Context, dir string) error {
	if s.needs != "" {
		path, err := exec.LookPath(s.needs)
		s.absent = err != nil
		if s.pkg == "" {
			s.binary = path
		}
	}
	if s.absent || s.binary != "" {
		return nil
	}
	s.binary = filepath.Join(dir, url.PathEscape(filepath.Clean(s.pkg)))
	if _, err := os.Stat(s.binary); err == nil {
		return nil
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-tags="+s.tags, "-o", s.binary, s.pkg)
	cmd.Dir = s.module
	// An interrupt lets the go command end its compilers; a kill would not.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s from bench/compare: %w\n%s", s.pkg, err, output)
	}
	return nil
}
