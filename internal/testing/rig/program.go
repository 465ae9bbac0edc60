package rig

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of a program that a test needs. If it is absent the
// test is skipped, or fails if ROTA_REQUIRE_PROGRAMS is set, so that CI cannot
// pass by testing nothing.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	switch {
	case err == nil:
	case os.Getenv("ROTA_REQUIRE_PROGRAMS") != "":
		t.Fatalf("this test needs %s, and ROTA_REQUIRE_PROGRAMS is set: %v", name, err)
	default:
		t.Skipf("this test needs %s: %v", name, err)
	}
	return path
}
