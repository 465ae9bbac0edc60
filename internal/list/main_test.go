package list

import (
	"flag"
	"log"
	"testing"
)

// TestMain fixes the seed so that runs repeat. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
