//go:build unix

package redis

import (
	"cmp"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/rota/rota/internal/testing/redistest"
	"github.com/rota/rota/internal/testing/rig"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is one server, for any number of instances.
type site struct {
	*rig.Rig
	*redistest.Server
	admin *goredis.Client
}

func newSite(t *testing.T, options ...string) *site {
	s := &site{Rig: rig.WithLogs(t), Server: redistest.Start(t, options...)}
	s.admin = goredis.NewClient(&goredis.Options{Network: "unix", Addr: s.Socket, ReadTimeout: rig.Patience})
	t.Cleanup(func() { _ = s.admin.Close() })
	return s
}

// connect returns an instance's client. Timeouts that cfg leaves out are too long for a busy machine to reach.
func (s *site) connect(cfg Config) *Client {
	cfg.URL, cfg.Logger = cmp.Or(cfg.URL, s.URL), s.Logger
	cfg.Timeout, cfg.RateTimeout = cmp.Or(cfg.Timeout, rig.Patience), cmp.Or(cfg.RateTimeout, rig.Patience)
	c := must(New(cfg))
	s.Cleanup(c.Close)
	return c
}
