// Package property runs property tests with a fixed seed, so that runs repeat.
package property

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// The command line is parsed later, so -rapid.seed overrides this.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

// Check is [rapid.Check] with that seed.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, holds)
}
