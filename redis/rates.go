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

// send answers every charge, or else none. It is never repeated, since the server may have counted the first attempt.
func (r *rates) send(batch []charge) error {
	ctx, cancel := context.WithDeadline(r.client.ctx, batch[0].asked.Add(r.client.cfg.RateTimeout))
	defer cancel()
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
	debts, err := ratesScript.Run(ctx, r.redis, keys, args...).Int64Slice()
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
