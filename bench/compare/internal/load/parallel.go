//go:build linux

package load

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
)

// parallelism is how many connections are opened or asked at once. One at a time,
// each would wait for both cores to wake.
const parallelism = 32

// inParallel calls visit for every index from start up to end, until one fails or ctx ends.
func inParallel(ctx context.Context, start, end int, visit func(i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for offset := range parallelism {
		group.Go(func() (err error) {
			for i := start + offset; i < end && err == nil; i += parallelism {
				if err = ctx.Err(); err == nil {
					err = visit(i)
				}
			}
			return err
		})
	}
	return group.Wait()
}

// conns is a set of connections that grows.
type conns []Conn

// growTo keeps whatever join opens, even if it then fails.
func (cs *conns) growTo(ctx context.Context, size int, join func(i int) (Conn, error)) error {
	start := len(*cs)
	*cs = append(*cs, make(conns, max(size-start, 0))...)
	err := inParallel(ctx, start, size, func(i int) (err error) {
		(*cs)[i], err = join(i)
		return err
	})
	*cs = slices.DeleteFunc(*cs, func(conn Conn) bool { return conn.tcp == nil })
	return err
}

func (cs conns) close() {
	for _, conn := range cs {
		conn.Close()
	}
}
