package reaper

import (
	"os"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

// Package cluster tests the reaping, as PID 1 of a namespace.
func TestOnlyPID1Reaps(t *testing.T) {
	if os.Getpid() == 1 {
		t.Skip("this is PID 1")
	}
	returned := make(chan struct{})
	go func() {
		Reap(t.Context())
		close(returned)
	}()
	rig.Receive(t, returned)
}
