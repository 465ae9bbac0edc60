package bench_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/rota/rota/bench"
)

func ExampleRun() {
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer target.Close()

	result, err := bench.Run(context.Background(), bench.Config{URL: target.URL, Connections: 4, Rate: 2000, Requests: 200})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Counts.Successes, "successes,", result.Counts.Failures(), "failures")
	// Output: 200 successes, 0 failures
}

func ExampleSweep() {
	result, err := bench.Sweep(context.Background(),
		bench.Config{URL: "localhost:8080/json", Connections: 256, Duration: 5 * time.Second},
		bench.SweepConfig{P99: 10 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.0f requests a second, with a p99 of %.1f ms\n", result.Sweep.HighestRate, result.Latency.P99)
}
