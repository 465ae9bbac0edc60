package redis

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/rota/rota/internal/base/logqueue"
)

// retryPause is the time between attempts to reach a server that has failed.
const retryPause = 100 * time.Millisecond

// poolSize bounds the connections for topics' calls and Ping. Rates and subscriptions have one more each.
const poolSize = 4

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

	rates  *rates
	broker *broker
}

// New returns a client, or what is wrong with cfg. It does not connect, so a service can start while the server is down.
func New(cfg Config) (*Client, error) {
	options, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	cfg.URL = "" // it may hold a password
	c := &Client{cfg: cfg, redis: newPool(*options, poolSize)}
	c.log, c.flushLog = logqueue.Wrap(cfg.Logger)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.rates = &rates{client: c, redis: newPool(*options, 1)}
	c.broker = &broker{client: c, watcher: newWatcher(c)}
	libraryLog.client.Store(c)
	return c, nil
}

func newPool(options goredis.Options, size int) *goredis.Client {
	options.PoolSize, options.MaxActiveConns, options.PipelinePoolSize = size, size, -1
	return goredis.NewClient(&options)
}

// Ping reports whether the server answers, for a health check or a service that must not start without it.
// It blocks until then, or until Timeout has passed or ctx has ended. A task calls it through Offload.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	return c.describe(c.redis.Ping(ctx).Err())
}

// Close ends the client's connections and goroutines, and blocks until that is done. Call it after the service
// has stopped. From then on, the server counts as unavailable.
func (c *Client) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	_, _ = c.redis.Close(), c.rates.redis.Close() // they fail only if they were closed before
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

// pause sleeps for retryPause, and reports false if the client is closed first.
func (c *Client) pause() bool {
	select {
	case <-time.After(retryPause):
		return true
	case <-c.ctx.Done():
		return false
	}
}

// describe names the server in cause, unless that is nil. It does not wrap cause, whose text may hold the password.
func (c *Client) describe(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("redis at %s: %s", c.redis.Options().Addr, c.redact(cause.Error()))
}

// redact removes the password, which a server quotes if it does not know the command that carried it.
func (c *Client) redact(text string) string {
	if password := c.redis.Options().Password; password != "" {
		text, _, _ = strings.Cut(text, ", with args beginning with") // a long password is quoted only in part
		return strings.ReplaceAll(text, password, "xxxxx")
	}
	return text
}
