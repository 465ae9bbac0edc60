// Package property runs property tests with a fixed seed, so that runs repeat.
package property

import (
	"flag"
	"math/rand/v2"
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

// Steps returns the sizes of the pieces to cut input into, from 1 to 64 and mostly small.
func Steps(seed uint64) func() int {
	random := rand.New(rand.NewPCG(seed, 0))
	return func() int { return 1 + random.IntN(1<<random.IntN(7)) }
}
