package buffer

import (
	"flag"
	"math/rand/v2"
	"os"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed, so that every run is the same. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var noise = func() []byte {
	p := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // it cannot fail
	return p
}()

// someBytes draws from every size class up to 1<<maxBits. The result must not be changed.
func someBytes(t *rapid.T, maxBits int) []byte {
	size := rapid.IntRange(0, 1<<rapid.IntRange(0, maxBits).Draw(t, "bits")).Draw(t, "size")
	return noise[rapid.IntRange(0, 1000).Draw(t, "from"):][:size]
}
