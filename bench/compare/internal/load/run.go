//go:build linux

package load

import "context"

// Run does one job on connections of its own, as [Client.Run] does. Cancelling
// ctx closes them and returns ctx's error.
func Run(ctx context.Context, job Job) (Result, error) {
	client, err := NewClient()
	if err != nil {
		return Result{}, err
	}
	defer client.Close()
	if err := client.Add(ctx, job); err != nil {
		return Result{}, err
	}
	results, err := client.Run(ctx, job.Duration)
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// probe fetches the reply that all later ones are compared with.
func probe(ctx context.Context, job Job) ([]byte, error) {
	conn, err := open(ctx, job)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Ask(job.Path)
}
