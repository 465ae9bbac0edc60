package cluster

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/rota/rota/cluster/internal/reaper"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/base/signals"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/workerlink"
)

func (c *Cluster) isMain() bool { return process.Self.Main.Load() == &c.id }

func (c *Cluster) resignAsMain() { process.Self.Main.CompareAndSwap(&c.id, nil) }

// startControl does what the rota command, systemd and a container expect of a service that has started.
func (c *Cluster) startControl() (stop func(), err error) {
	if !workerlink.IsWorker() {
		process.Self.Main.CompareAndSwap(nil, &c.id)
	}
	closeControl, err := c.openControl()
	if err != nil {
		return func() {}, fmt.Errorf("open the control socket: %w", err)
	}
	if !c.isMain() {
		return closeControl, nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	var background sync.WaitGroup
	background.Go(func() { reaper.Reap(ctx) })
	background.Go(func() { c.feedWatchdog(ctx) })
	c.notify(daemon.SdNotifyReady)
	return func() {
		cancel()
		closeControl()
		background.Wait()
	}, nil
}

// controlPath returns what the program or, for its main cluster, the environment says of the control socket.
func (c *Cluster) controlPath(isMain bool) string {
	path := strings.TrimSpace(c.cfg.Supervision.ControlSocket)
	if path == "" && isMain {
		return setting.Lookup(controlsock.Variable)
	}
	return path
}

func (c *Cluster) openControl() (stop func(), err error) {
	path := c.controlPath(c.isMain())
	switch {
	case setting.IsOff(path) || path == "" && c.role != Primary:
		return func() {}, nil
	case path != "":
		stop, err = controlsock.Serve(path, c.cfg.logger(), c.runCommand)
		if err != nil && strings.TrimSpace(c.cfg.Supervision.ControlSocket) == "" {
			err = fmt.Errorf("%s is %q: %w", controlsock.Variable, path, err)
		}
		return stop, err
	}
	if path, err = controlsock.DefaultPath(); err == nil {
		stop, err = controlsock.Serve(path, c.cfg.logger(), c.runCommand)
	}
	if err != nil { // as on a read-only file system, where signals still work
		c.cfg.logger().Warn("there is no control socket: name a place for it in "+controlsock.Variable, "error", err)
		return func() {}, nil
	}
	return stop, nil
}

func (c *Cluster) runCommand(ctx context.Context, request controlsock.Request) (_ Status, err error) {
	switch request.Command {
	case controlsock.Status:
	case controlsock.Reload:
		err = c.Reload(ctx)
	case controlsock.Scale:
		err = c.Scale(ctx, request.Workers)
	default:
		err = fmt.Errorf("this service's release has no command %q", request.Command)
	}
	if err != nil {
		return Status{}, err
	}
	return c.Status(ctx)
}

// surviveHangUps lasts until a cluster in worker mode has ended. It does not take SIGHUP for
// a stop, since the program may have a use of its own for that, such as reopening its log.
func (c *Cluster) surviveHangUps() {
	hangUps := make(chan os.Signal, 1)
	if !signals.Catch(hangUps, syscall.SIGHUP) {
		return
	}
	go func() {
		defer signal.Stop(hangUps)
		select {
		case <-hangUps:
			c.cfg.logger().Warn("SIGHUP reloads only in process mode, as with " + modeVariable + "=process: serving on")
			<-c.ended
		case <-c.ended:
		}
	}()
}

// notify does nothing unless systemd is listening.
func (c *Cluster) notify(state string) {
	if !c.isMain() {
		return
	}
	if _, err := daemon.SdNotify(false, state); err != nil {
		c.cfg.logger().Warn("cannot notify systemd", "error", err)
	}
}

func (c *Cluster) feedWatchdog(ctx context.Context) {
	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		c.cfg.logger().Warn("cannot feed systemd's watchdog", "error", err)
	}
	for ticks := time.Tick(timeout / 3); ticks != nil; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if c.live() == nil {
				c.notify(daemon.SdNotifyWatchdog)
			}
		}
	}
}

func (c *Cluster) announceStop() {
	c.notify(daemon.SdNotifyStopping)
	if c.supervisor != nil {
		c.supervisor.AnnounceStop()
	}
	sleep(c.deadlocked, c.cfg.DrainDelay)
}
