package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

// programVariable has the test binary play the service instead of testing.
const programVariable = "GAUNTLET_SERVE"

func TestMain(m *testing.M) {
	if os.Getenv(programVariable) == "" {
		goleak.VerifyTestMain(m)
	} else if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, "level=ERROR", err)
		os.Exit(1)
	}
}

const largestPayload = 1 << 20

var noise = sync.OnceValue(func() []byte {
	p := make([]byte, 2*largestPayload)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // it cannot fail
	return p
})

// payload differs by key and has no period, so that lost, repeated and misdirected bytes all show.
func payload(key uint64, size int) []byte { return noise()[key%largestPayload:][:size:size] }

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// oneIn is true that seldom.
func oneIn(random *rand.Rand, n int) bool { return random.IntN(n) == 0 }

// upTo is as often tiny as huge.
func upTo(random *rand.Rand, most int) int { return random.IntN(min(most, 1<<random.IntN(22)) + 1) }
