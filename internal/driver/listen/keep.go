package listen

// This file restores the file of a Unix socket that was deleted, as when a host cleans its runtime
// folder. A socket cannot be given a new file, so its owner binds a new one and closes the old.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/driver"
)

const lookEvery = 250 * time.Millisecond

// SocketPath returns the absolute path of the file that binding made, or "" if it made none.
func (b *Bound) SocketPath() string { return b.path }

// absolute keeps the links in the working folder's name, and so leaves ".." for the system to resolve.
func absolute(path string) string {
	folder, err := os.Getwd()
	if err != nil || filepath.IsAbs(path) {
		return path
	}
	return folder + string(filepath.Separator) + path
}

// KeepOnLoop restores the file of a loop's port until ctx ends. post runs a function on that loop,
// where replace is given each new socket, and takes it over even if it fails.
func KeepOnLoop(ctx context.Context, port driver.Port, network driver.Network, log *slog.Logger, post func(func()) bool, replace func(driver.Port) error) {
	keep(ctx, port, log, func(at driver.Address) error {
		fresh, err := network.Listen(at)
		if err != nil {
			return err
		}
		queued := post(func() {
			if ctx.Err() != nil {
				fresh.Close()
			} else if err := replace(fresh); err != nil { // closing it took the file away, so there is another try
				log.Error("cannot accept from a restored socket; retrying", "path", at.Name, "error", err)
			}
		})
		if !queued {
			return errors.Join(net.ErrClosed, fresh.Close())
		}
		return nil
	})
}

// keep calls rebind, on a goroutine of its own, whenever the file of port has gone, until ctx ends. The new file
// and its folders get the permissions that the old had. It does nothing unless binding port made a file.
func keep(ctx context.Context, port driver.Port, log *slog.Logger, rebind func(driver.Address) error) {
	made, ok := port.(interface{ SocketPath() string })
	if !ok || made.SocketPath() == "" {
		return
	}
	file := newKeptFile(made.SocketPath())
	go func() {
		failures := rate.Sometimes{Interval: time.Minute}
		for ticks := time.Tick(lookEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if !file.look() || ctx.Err() != nil {
				continue
			}
			if err := file.restore(rebind); err != nil {
				failures.Do(func() {
					log.Error("a socket's file has gone, and cannot be restored; retrying", "path", file.path, "error", err)
				})
			} else {
				log.Warn("a socket's file had gone, and was restored", "path", file.path)
			}
		}
	}()
}

// keptFile is a socket's file as it was last seen, since a program may change its permissions after the start.
type keptFile struct {
	path    string
	info    fs.FileInfo
	folders []keptFolder // the outermost first
}

type keptFolder struct {
	path string
	info fs.FileInfo
}

func newKeptFile(path string) *keptFile {
	f := &keptFile{path: path}
	for end := 1; end < len(path); end++ {
		if !os.IsPathSeparator(path[end]) {
			continue
		}
		if info, err := os.Lstat(path[:end]); err == nil {
			f.folders = append(f.folders, keptFolder{path[:end], info})
		}
	}
	f.look()
	return f
}

// look reports whether the file is missing. One that another process has put in its place is left alone.
func (f *keptFile) look() (missing bool) {
	info, err := os.Lstat(f.path)
	if err == nil && info.Mode().Type() == fs.ModeSocket {
		f.info = info
	}
	return errors.Is(err, fs.ErrNotExist)
}

func (f *keptFile) restore(rebind func(driver.Address) error) error {
	for _, folder := range f.folders {
		if err := folder.restore(); err != nil {
			return err
		}
	}
	if err := rebind(driver.Address{Network: "unix", Name: f.path}); err != nil || f.info == nil {
		return err
	}
	return copyPermissions(f.path, f.info)
}

// restore leaves a missing link to whoever made it, such as a deployment that is replacing it.
func (f keptFolder) restore() error {
	now, err := os.Lstat(f.path)
	if errors.Is(err, fs.ErrNotExist) && f.info.IsDir() {
		if err := os.Mkdir(f.path, 0o700); err != nil {
			return err
		}
		return copyPermissions(f.path, f.info)
	}
	if err != nil {
		return err
	}
	// In a folder such as /tmp, anybody could have made it first.
	user, _ := ownerOf(now)
	if before, _ := ownerOf(f.info); user != before && user != 0 && user != os.Geteuid() {
		return fmt.Errorf("%s now belongs to user %d", f.path, user)
	}
	return nil
}

func copyPermissions(path string, from fs.FileInfo) error {
	user, group := ownerOf(from)
	// Only root can give a file away, and others can choose only among their own groups.
	_ = os.Lchown(path, -1, group)
	_ = os.Lchown(path, user, -1)
	return os.Chmod(path, from.Mode())
}

// Kept returns b as a listener that restores its file.
func Kept(b *Bound, log *slog.Logger) net.Listener {
	ctx, cancel := context.WithCancel(context.Background())
	ln := &keptListener{addr: b.Addr(), current: b, stopKeeping: cancel}
	keep(ctx, b, log, func(at driver.Address) error {
		ln.mu.Lock()
		defer ln.mu.Unlock()
		if ctx.Err() != nil {
			return net.ErrClosed
		}
		fresh, err := Bind(at)
		if err == nil {
			ln.current.Close()
			ln.current = fresh
		}
		return err
	})
	return ln
}

type keptListener struct {
	addr        net.Addr
	stopKeeping func()
	mu          sync.Mutex
	current     *Bound
}

func (ln *keptListener) bound() *Bound {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	return ln.current
}

func (ln *keptListener) Addr() net.Addr { return ln.addr }

func (ln *keptListener) Accept() (net.Conn, error) {
	for {
		b := ln.bound()
		if conn, err := b.Accept(); err == nil || b == ln.bound() {
			return conn, err
		}
	}
}

func (ln *keptListener) Close() error {
	ln.stopKeeping()
	return ln.bound().Close()
}
