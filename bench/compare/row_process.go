//go:build linux

package main

// processRow has one worker, as two loops on one core would burden worker mode with
// sharing a Go scheduler. Its connections are dealt before the clock starts.
var processRow = func() row {
	r := handshakeRow("process", "GET /plaintext in process mode and in worker mode, one worker", httpProtocol, "/plaintext",
		target{cpuPerRequest, rotaWorkers, atMost, 1.05}).among(rota)
	r.setups, r.workers = []setup{processMode, workerMode}, 1
	return r
}()
