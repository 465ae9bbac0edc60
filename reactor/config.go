package reactor

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/driver"
)

// Driver names a way of doing I/O, in any letter case.
type Driver string

// The drivers.
const (
	// Epoll is the fastest, and only on Linux.
	Epoll Driver = "epoll"
	// Portable is built on package net, and costs a goroutine for each connection.
	Portable Driver = "portable"
)

// NoStallReports is the [Config.StallThreshold] that turns them off.
const NoStallReports time.Duration = -1

// Config tunes a loop and its connections. A zero field takes its default.
type Config struct {
	_ setting.Growable

	// Driver is by default the best that the system has.
	Driver Driver
	// Logger receives panics and warnings. The default is [slog.Default].
	Logger *slog.Logger
	// MaxPosted bounds the functions and writes that other goroutines have
	// posted and the loop has not yet run. The default is 65,536.
	MaxPosted int
	// SliceBudget is the time that sliced jobs share in each turn. The default is 0.5 ms.
	SliceBudget time.Duration
	// StallThreshold is how long one callback may hold the loop before it is logged
	// with its stack, or [NoStallReports]. The default is 100 ms.
	StallThreshold time.Duration
	// Watermarks bounds each connection's output.
	Watermarks backpressure.Watermarks
	// WriteTimeout aborts a connection whose peer takes none of its output for
	// this long. A slow, steady reader is kept. The default is 60 s.
	WriteTimeout time.Duration
	// LingerTimeout is how long a closing connection, with everything sent,
	// waits for the peer's FIN. The default is 5 s.
	LingerTimeout time.Duration
	// DialTimeout bounds a dial, name look-up included. The default is 30 s.
	DialTimeout time.Duration
	// HandshakeTimeout bounds a TLS handshake, and the wait for a PROXY header. The default is 10 s.
	HandshakeTimeout time.Duration
	// MaxHandshakes bounds the TLS handshakes under way. Others wait, and take the
	// place of one whose peer has been silent for a second. The default is 1,024.
	MaxHandshakes int
	// Debug overwrites borrowed bytes when their time is up; see [scheduler.Config].
	Debug bool
}

func (cfg Config) withDefaults() (Config, driver.Network, error) {
	var problems setting.Problems
	network, err := cfg.Driver.network()
	problems.Add(setting.Blame(err, "Driver"))
	setting.Watermarks(&problems, &cfg.Watermarks.High, &cfg.Watermarks.Low, &cfg.Watermarks.Max)
	if cfg.StallThreshold != NoStallReports {
		setting.Default(&problems, "StallThreshold", &cfg.StallThreshold, 100*time.Millisecond)
	}
	setting.Default(&problems, "WriteTimeout", &cfg.WriteTimeout, time.Minute)
	setting.Default(&problems, "LingerTimeout", &cfg.LingerTimeout, 5*time.Second)
	setting.Default(&problems, "DialTimeout", &cfg.DialTimeout, 30*time.Second)
	setting.Default(&problems, "HandshakeTimeout", &cfg.HandshakeTimeout, 10*time.Second)
	setting.Default(&problems, "MaxHandshakes", &cfg.MaxHandshakes, 1024)
	return cfg, network, problems.Err()
}

func (d Driver) network() (driver.Network, error) {
	name := cmp.Or(Driver(strings.ToLower(strings.TrimSpace(string(d)))), defaultDriver)
	if network := cmp.Or(drivers[name], driver.Lookup(string(name))); network != nil {
		return network, nil
	}
	return nil, fmt.Errorf("unknown driver %q: this system has %s", string(d), driverNames)
}
