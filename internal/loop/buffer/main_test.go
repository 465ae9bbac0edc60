package buffer

import (
	"math/rand/v2"

	"pgregory.net/rapid"
)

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
