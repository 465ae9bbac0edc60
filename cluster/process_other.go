//go:build !linux

package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime"
)

func (*Cluster) startPrimary(context.Context, func(error)) (stopper, error) {
	return nothing, fmt.Errorf("process mode needs Linux, and this is %s: use worker mode: %w", runtime.GOOS, errors.ErrUnsupported)
}

func (c *Cluster) startWorkerProcess(ctx context.Context, failed func(error)) (stopper, error) {
	return c.startPrimary(ctx, failed)
}
