package redis

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/rota/rota/internal/base/ratestore"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/ratelimit"
)

// Limits on charges. A batch holds the server for a few milliseconds at most.
const maxQueuedCharges, maxBatchCharges = 16384, 512

var (
	//go:embed rates.lua
	ratesSource string
	ratesScript = goredis.NewScript(ratesSource)
)

// Rates returns the value for [ratelimit.Config.Store]. If c is nil, so is the result, and each instance counts alone.
func (c *Client) Rates() *ratelimit.Store {
	if c == nil {
		return nil
	}
	store := new(ratelimit.Store)
	*seam.Open(store) = c.rates
	return store
}

// rates is the [ratestore.Store] of a client.
type rates struct{ batcher[charge] }

type charge struct {
	ratestore.Charge
	done func(ratestore.Answer)
}

func (charge) size() int    { return 1 }
func (c charge) fail(error) { c.done(ratestore.Answer{}) }

// probeCharge tests that the server can write, which one that is full or a replica cannot. No user's rate has an empty name.
var probeCharge = charge{ratestore.Charge{Rate: ratestore.Rate{MaxKeys: 1}, Cost: time.Second, Depth: time.Second}, func(ratestore.Answer) {}}

func newRates(c *Client) *rates {
	r := new(rates)
	r.batcher = batcher[charge]{
		client: c, timeout: c.cfg.RateTimeout, maxQueued: maxQueuedCharges, maxBatch: maxBatchCharges, send: r.charge,
		outage: "rates fall back to this instance's own", recovery: "rates hold for all instances again",
	}
	return r
}

func (r *rates) Take(c ratestore.Charge, done func(ratestore.Answer)) {
	if err := r.add(charge{c, done}); err != nil {
		done(ratestore.Answer{})
	}
}

// charge is never repeated, since the server may have counted the first attempt.
func (r *rates) charge(ctx context.Context, batch []charge) error {
	if len(batch) == 0 {
		batch = []charge{probeCharge}
	}
	byRate := map[ratestore.Rate][]charge{}
	for _, c := range batch {
		byRate[c.Rate] = append(byRate[c.Rate], c)
	}
	var keys []string
	sent, args := make([]charge, 0, len(batch)), make([]any, 0, 2*len(byRate)+3*len(batch))
	for rate, charges := range byRate {
		keys = append(keys, fmt.Sprintf("%srate:%d:%s", r.client.cfg.Prefix, rate.MaxKeys, rate.Name))
		sent, args = append(sent, charges...), append(args, rate.MaxKeys, len(charges))
		for i := range charges {
			c := &charges[i]
			args = append(args, c.Key[:], int64(c.Cost), int64(c.Depth))
		}
	}
	debts, err := ratesScript.Run(ctx, r.client.redis, keys, args...).Int64Slice()
	if err != nil {
		return err
	}
	if len(debts) != len(sent) {
		return fmt.Errorf("it gave %d answers to %d calls", len(debts), len(sent))
	}
	for i, debt := range debts {
		if debt < 0 {
			sent[i].done(ratestore.Answer{Refused: true, Debt: time.Duration(-1 - debt)})
		} else {
			sent[i].done(ratestore.Answer{Debt: time.Duration(debt)})
		}
	}
	return nil
}
