package main

import (
	"os"
	"testing"
)

func (h *host) awaitConnections(want int) {
	h.Eventually("the workers have the connections", func() bool {
		var open int
		for _, w := range h.status("status").Workers {
			open += w.Connections
		}
		return open >= want
	})
}

func TestBenchOverHTTP2SeesNoFailureInReloads(t *testing.T) {
	h := newHost(t)
	p := h.demo("--h2c")
	saved := h.path("run.json")
	load := startBench(t, "-c", "4", "--streams", "8", "--rate", "2k", "-d", "2m", "--body", "ping", "--save", saved, p.url("/echo"))
	for range 3 {
		h.awaitConnections(4)
		old := serving(h.status("status"))
		h.succeed("reload")
		p.awaitCleanExits(old)
	}
	h.awaitConnections(4)
	load.Signal(os.Interrupt)
	load.wantExit(0)
	wantPhrases(t, load.Output(), "HTTP/2 with 8 streams each")
	if r := parseResult(t, readFile(t, saved)); r.Counts.Failures() > 0 || r.Counts.Successes == 0 || r.Reconnects < 4 {
		t.Errorf("got %+v, errors %v and %d reconnects", r.Counts, r.Errors, r.Reconnects)
	}
}
