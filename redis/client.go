package redis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/rota/rota/internal/base/logqueue"
)

// ErrUnavailable matches the error of a call that the server did not carry out in time.
var ErrUnavailable = errors.New("redis: the server is unavailable")

var errClosed = errors.New("the client is closed")

// Client is this process's link to one server. It is safe from any goroutine.
type Client struct {
	cfg      Config
	redis    *goredis.Client
	log      *slog.Logger
	flushLog func()

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	mu      sync.Mutex // orders spawn and Close
	running sync.WaitGroup

	rates *rates
}

// New returns a client, or what is wrong with cfg. It does not connect, so a service can start while the server is down.
func New(cfg Config) (*Client, error) {
	options, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	cfg.URL = "" // it may hold a password
	c := &Client{cfg: cfg, redis: goredis.NewClient(options)}
	c.log, c.flushLog = logqueue.Wrap(cfg.Logger)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.rates = newRates(c)
	libraryLog.client.Store(c)
	return c, nil
}

// Ping reports whether the server answers, for a health check or a service that must not start without it.
// It blocks until then, or until Timeout has passed or ctx has ended. A task calls it through Offload.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	if err := c.redis.Ping(ctx).Err(); err != nil {
		return c.unavailable(err)
	}
	return nil
}

// Close ends the client's connections and goroutines, and blocks until that is done. Call it after the service
// has stopped. From then on, the server counts as unavailable.
func (c *Client) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	_ = c.redis.Close() // it fails only if it was closed before
	c.running.Wait()
	c.flushLog()
}

// spawn runs fn on a goroutine that Close waits for. It reports false if the client is closed.
func (c *Client) spawn(fn func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.running.Go(fn)
	return true
}

// unavailable describes cause. It does not wrap it, so that the server's timeout is never taken for the caller's deadline.
func (c *Client) unavailable(cause error) error {
	return fmt.Errorf("%w at %s: %s", ErrUnavailable, c.redis.Options().Addr, c.redact(cause.Error()))
}

// redact removes the password, which a server quotes if it does not know the command that carried it.
func (c *Client) redact(text string) string {
	if password := c.redis.Options().Password; password != "" {
		text, _, _ = strings.Cut(text, ", with args beginning with") // a long password is quoted only in part
		return strings.ReplaceAll(text, password, "xxxxx")
	}
	return text
}
