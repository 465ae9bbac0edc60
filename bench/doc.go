// Package bench is a load generator for HTTP/1.1, WebSocket and TCP echo servers.
//
//	func Run(ctx context.Context, cfg Config) (Result, error)
//	func Sweep(ctx context.Context, cfg Config, sweep SweepConfig) (Result, error)
//
// Both fail at once for a bad Config or a target that cannot be reached. If ctx ends
// first, they return the result so far, marked as interrupted, and no error.
// A sweep's steps each last cfg.Duration, and the first is at cfg.Rate if that is set.
package bench
