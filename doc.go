// Package rota is a framework for TCP and HTTP services that stay fast and small under load.
// It holds no code. Begin with package server:
//
//   - [github.com/rota/rota/server]: listeners, routing, handlers, guards and topics
//   - [github.com/rota/rota/scheduler]: tasks, timers, futures, and handing over work that blocks or computes
//   - [github.com/rota/rota/semaphore]: permits, with bounded waits
//   - [github.com/rota/rota/ratelimit]: rates, plain and by key
//   - [github.com/rota/rota/backpressure]: streams and the memory budget
//   - [github.com/rota/rota/reactor]: dialling, files and child processes
//   - [github.com/rota/rota/cluster]: workers, process mode and channels
//   - [github.com/rota/rota/observe]: metrics, health checks and the dashboard
//   - [github.com/rota/rota/bench]: a load generator
//
// The manual begins at README.md.
package rota
