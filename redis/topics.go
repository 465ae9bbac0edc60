package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/rota/rota/server"
)

// linger is how long an unused topic outlives its messages, as [server.Broker] asks.
const linger = 5 * time.Minute

// maxEpoch leaves room, within the integers that Lua holds exactly, for a script to count on from a random epoch.
const maxEpoch = 1 << 52

var (
	//go:embed history.lua
	historySource string
	//go:embed append.lua
	appendSource string
	//go:embed read.lua
	readSource string

	appendScript = goredis.NewScript(historySource + appendSource)
	readScript   = goredis.NewScript(historySource + readSource)
)

var errMalformedReply = errors.New("its reply is malformed")

// Topics returns the value for [server.TopicsConfig.Broker]. If c is nil, so is the result, and topics stay within the instance.
func (c *Client) Topics() server.Broker {
	if c == nil {
		return nil
	}
	return c.broker
}

// broker keeps histories with scripts, and passes new messages on through Redis's channels.
type broker struct {
	client  *Client
	watcher *watcher
}

// channel has the database's number, since all databases share the server's channels.
func (c *Client) channel(topic string) string {
	return fmt.Sprintf("%stopic:%d:%s", c.cfg.Prefix, c.redis.Options().DB, topic)
}

// run calls a script that begins with history.lua. Topics with the same TotalBytes have one ledger.
func (b *broker) run(ctx context.Context, script *goredis.Script, keep server.History, args ...any) *goredis.Cmd {
	c := b.client
	ledger := fmt.Sprintf("%sledger:%d:", c.cfg.Prefix, keep.TotalBytes)
	age := max(keep.Age.Milliseconds(), 1)
	common := []any{
		c.cfg.Prefix + "topic:", c.channel(""), rand.Int64N(maxEpoch),
		keep.Messages, keep.Bytes, age, keep.TotalBytes, age + linger.Milliseconds(),
	}
	return script.Run(ctx, c.redis, []string{ledger + "sizes", ledger + "expiry", ledger + "oldest"}, append(common, args...)...)
}

func (b *broker) Append(ctx context.Context, batch []server.BrokerMessage, keep server.History) error {
	args := make([]any, 0, 2*len(batch))
	for _, m := range batch {
		args = append(args, m.Topic, m.Data)
	}
	positions, err := b.run(ctx, appendScript, keep, args...).Uint64Slice()
	if err != nil {
		return b.client.describe(err)
	}
	if len(positions) != 2*len(batch) {
		return b.client.describe(errMalformedReply)
	}
	for i := range batch {
		batch[i].Position = server.Position{Epoch: positions[2*i], Number: positions[2*i+1]}
	}
	return nil
}

func (b *broker) Read(ctx context.Context, topic string, after server.Position, maxBytes int, keep server.History) (server.BrokerPage, error) {
	reply, err := b.run(ctx, readScript, keep, topic, after.Epoch, after.Number, maxBytes).Slice()
	if err != nil {
		return server.BrokerPage{}, b.client.describe(err)
	}
	page, err := parsePage(topic, reply)
	return page, b.client.describe(err)
}

// parsePage decodes what read.lua returns.
func parsePage(topic string, reply []any) (server.BrokerPage, error) {
	var head [4]uint64
	if len(reply) < len(head) {
		return server.BrokerPage{}, errMalformedReply
	}
	for i := range head {
		n, ok := reply[i].(int64)
		if !ok {
			return server.BrokerPage{}, errMalformedReply
		}
		head[i] = uint64(n)
	}
	page := server.BrokerPage{Latest: server.Position{Epoch: head[0], Number: head[1]}, Dropped: head[2]}
	at := server.Position{Epoch: head[0], Number: head[3]}
	for _, item := range reply[len(head):] {
		data, ok := item.(string)
		if !ok {
			return server.BrokerPage{}, errMalformedReply
		}
		at.Number++
		page.Messages = append(page.Messages, server.BrokerMessage{Topic: topic, Position: at, Data: []byte(data)})
	}
	return page, nil
}

func (b *broker) Watch(topic string, deliver func(server.BrokerMessage), resync func()) (stop func()) {
	return b.watcher.add(b.client.channel(topic), &watch{topic, deliver, resync})
}

func (b *broker) Watchers(ctx context.Context, topic string) (int, error) {
	channel := b.client.channel(topic)
	counts, err := b.client.redis.PubSubNumSub(ctx, channel).Result()
	return int(counts[channel]), b.client.describe(err)
}
