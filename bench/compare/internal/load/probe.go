//go:build linux

package load

import "context"

// probe fetches the reply that all later ones are compared with.
func probe(ctx context.Context, job Job) ([]byte, error) {
	conn, err := open(ctx, job)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Ask(job.Path)
}
