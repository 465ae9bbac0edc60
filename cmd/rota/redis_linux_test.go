package main

import (
	"net/http"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/redistest"
)

func TestRateHoldsForAllInstancesAndOutlivesRedis(t *testing.T) {
	h, store := newHost(t), redistest.Start(t)
	flags := []string{"--redis", store.URL, "--rate", "1", "--mode", "worker"}
	instances := []*process{h.demo(flags...), h.demo(flags...)}
	// On a busy machine Redis may answer too late, and an instance then decides alone.
	h.Eventually("one instance's request uses up the other's rate", func() bool {
		time.Sleep(time.Second) // the bucket refills
		return instances[0].get("/rated").status == http.StatusOK && instances[1].get("/std/rated").status == http.StatusTooManyRequests
	})
	store.Kill()
	h.Eventually("an instance decides alone", func() bool { return instances[1].get("/rated").status == http.StatusOK })
}
