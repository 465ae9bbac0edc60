package redis

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/server"
)

// pingInterval makes the server say something, so that a silent connection can be taken for dead.
const pingInterval = time.Second

// subscribeBatch bounds the channels of one command.
const subscribeBatch = 512

var errIdle = errors.New("nothing is watched")

// watch is one call of [server.Broker.Watch].
type watch struct {
	topic   string
	deliver func(server.BrokerMessage)
	resync  func()
}

// watcher subscribes to the channels of all a client's watches, on one connection, which it has only while there are any.
type watcher struct {
	client *Client
	wake   chan struct{} // says that changed has entries
	down   bool          // an outage has been logged; it belongs to run

	mu      sync.Mutex
	watches map[string][]*watch // by channel; a slice is replaced, and never changed
	changed map[string]bool     // channels that the connection has yet to subscribe to or leave; nil between connections
	running bool
}

func newWatcher(c *Client) *watcher {
	return &watcher{client: c, wake: make(chan struct{}, 1), watches: map[string][]*watch{}}
}

func (w *watcher) add(channel string, added *watch) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.set(channel, append(slices.Clone(w.watches[channel]), added))
	if !w.running {
		w.running = w.client.spawn(w.run)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.set(channel, slices.DeleteFunc(slices.Clone(w.watches[channel]), func(other *watch) bool { return other == added }))
	}
}

// set replaces a channel's watches. If any remain it is subscribed to again, so that a new one gets its confirmation.
func (w *watcher) set(channel string, watches []*watch) {
	if len(watches) == 0 {
		delete(w.watches, channel)
	} else {
		w.watches[channel] = watches
	}
	if w.changed != nil {
		w.changed[channel] = true
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (w *watcher) of(channel string) []*watch {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.watches[channel]
}

// run makes one connection after another, while there are watches and the client is open.
func (w *watcher) run() {
	for w.beginConnection() {
		err := w.serveConnection()
		w.mu.Lock()
		w.changed = nil
		w.mu.Unlock()
		if errors.Is(err, errIdle) {
			continue
		}
		if !w.down && w.client.ctx.Err() == nil {
			w.down = true
			w.client.log.Warn("topics' subscriptions are interrupted", "error", w.client.describe(err))
		}
		if !w.client.pause() {
			return
		}
	}
}

// beginConnection marks every channel as changed. If there is none it reports false, and run must return.
func (w *watcher) beginConnection() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.watches) == 0 {
		w.running = false
		return false
	}
	w.changed = make(map[string]bool, len(w.watches))
	for channel := range w.watches {
		w.changed[channel] = true
	}
	return true
}

// serveConnection returns the first error of a new connection.
func (w *watcher) serveConnection() error {
	group, ctx := errgroup.WithContext(w.client.ctx)
	conn := w.client.redis.Subscribe(ctx)
	group.Go(func() error { return w.send(ctx, conn) })
	group.Go(func() error { return w.receive(ctx, conn) })
	<-ctx.Done()
	_ = conn.Close() // this ends a read
	return group.Wait()
}

// send keeps the connection's subscriptions in step with the watches, and pings.
func (w *watcher) send(ctx context.Context, conn *goredis.PubSub) error {
	pings := time.NewTicker(pingInterval)
	defer pings.Stop()
	for {
		if err := w.sendChanges(ctx, conn); err != nil {
			return err
		}
		select {
		case <-w.wake:
		case <-pings.C:
			if w.idle() {
				return errIdle
			}
			if err := conn.Ping(ctx); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *watcher) idle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.watches) == 0
}

func (w *watcher) sendChanges(ctx context.Context, conn *goredis.PubSub) error {
	w.mu.Lock()
	changed := w.changed
	w.changed = map[string]bool{}
	w.mu.Unlock()
	var join, leave []string
	for channel := range changed {
		if len(w.of(channel)) > 0 {
			join = append(join, channel)
		} else {
			leave = append(leave, channel)
		}
	}
	for channels := range slices.Chunk(join, subscribeBatch) {
		if err := conn.Subscribe(ctx, channels...); err != nil {
			return err
		}
	}
	for channels := range slices.Chunk(leave, subscribeBatch) {
		if err := conn.Unsubscribe(ctx, channels...); err != nil {
			return err
		}
	}
	return nil
}

// receive passes what arrives to the watches.
func (w *watcher) receive(ctx context.Context, conn *goredis.PubSub) error {
	for {
		reply, err := conn.ReceiveTimeout(ctx, pingInterval+w.client.cfg.Timeout)
		if err != nil {
			return err
		}
		switch reply := reply.(type) {
		case *goredis.Subscription:
			if reply.Kind == "subscribe" {
				w.confirmed(reply.Channel)
			}
		case *goredis.Message:
			if at, data, ok := parsePublished(reply.Payload); ok { // or else another program sent it
				for _, watch := range w.of(reply.Channel) {
					watch.deliver(server.BrokerMessage{Topic: watch.topic, Position: at, Data: data})
				}
			}
		}
	}
}

func (w *watcher) confirmed(channel string) {
	if w.down {
		w.down = false
		w.client.log.Info("topics' subscriptions are restored")
	}
	for _, watch := range w.of(channel) {
		watch.resync()
	}
}

// parsePublished decodes what append.lua publishes.
func parsePublished(payload string) (at server.Position, data []byte, ok bool) {
	fields := strings.SplitN(payload, " ", 3)
	if len(fields) < 3 {
		return at, nil, false
	}
	epoch, epochErr := strconv.ParseUint(fields[0], 10, 63)
	number, numberErr := strconv.ParseUint(fields[1], 10, 63)
	if epochErr != nil || numberErr != nil || epoch == 0 || number == 0 {
		return at, nil, false
	}
	return server.Position{Epoch: epoch, Number: number}, []byte(fields[2]), true
}
