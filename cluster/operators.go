package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/rota/rota/internal/control"
	"github.com/rota/rota/internal/orphans"
)

const (
	systemdReady    = daemon.SdNotifyReady
	systemdStopping = daemon.SdNotifyStopping
)

func systemdReloading() string {
	return daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec()
}

// faceOperators does what the rota command, systemd and a container expect of a service that has started.
func (c *Cluster) faceOperators() (stop func(), err error) {
	closeControl, err := c.openControl()
	if err != nil {
		return func() {}, fmt.Errorf("open the control socket: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var chores sync.WaitGroup
	chores.Go(func() { orphans.Reap(ctx) })
	chores.Go(func() { c.feedWatchdog(ctx) })
	c.notify(systemdReady)
	return func() {
		cancel()
		closeControl()
		chores.Wait()
	}, nil
}

func (c *Cluster) openControl() (stop func(), err error) {
	path := cmp.Or(strings.TrimSpace(c.cfg.Supervision.ControlSocket), strings.TrimSpace(os.Getenv(control.Variable)))
	switch {
	case strings.EqualFold(path, "off") || path == "" && c.role != Primary:
		return func() {}, nil
	case path != "":
		return control.Serve(path, c.obey)
	}
	if path, err = control.DefaultPath(); err == nil {
		stop, err = control.Serve(path, c.obey)
	}
	if err != nil { // as on a read-only file system, where signals still work
		c.cfg.logger().Warn("there is no control socket: name a place for it in "+control.Variable, "error", err)
		return func() {}, nil
	}
	return stop, nil
}

func (c *Cluster) obey(ctx context.Context, request control.Request) (_ Status, err error) {
	switch request.Command {
	case control.Status:
	case control.Reload:
		err = c.Reload(ctx)
	case control.Scale:
		err = c.Scale(ctx, request.Workers)
	default:
		err = fmt.Errorf("this service's release has no command %q", request.Command)
	}
	if err != nil {
		return Status{}, err
	}
	return c.Status(ctx)
}

// notify does nothing unless systemd is listening.
func (c *Cluster) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		c.cfg.logger().Warn("cannot notify systemd", "error", err)
	}
}

func (c *Cluster) feedWatchdog(ctx context.Context) {
	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		c.cfg.logger().Warn("cannot feed systemd's watchdog", "error", err)
	}
	for meals := time.Tick(timeout / 3); meals != nil; {
		select {
		case <-ctx.Done():
			return
		case <-meals:
			if c.live() == nil {
				c.notify(daemon.SdNotifyWatchdog)
			}
		}
	}
}
