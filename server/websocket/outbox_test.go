package websocket_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gobwas/ws"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/websocket"
)

func TestOutboxIsBoundedAndGivesItsMemoryBack(t *testing.T) {
	large := strings.Repeat("x", 6<<20)
	u := setup{handler: handler{Compression: true, Message: func(c *conn, _ websocket.Message) error {
		for range 100 {
			if err := say(c, large); err != nil {
				return err
			}
		}
		return nil
	}}}
	u.virtual(t, func(s *site) {
		before := budget.Used()
		s.openOffering(chromiumOffer).send(text("flood"))
		s.wantReason(backpressure.ErrOverflow)
		s.Eventually("the memory is back", func() bool { return budget.Used() <= before })
	})
}

func TestGoroutineThatFindsTheOutboxFullIsRefusedAndCostsNoEarlierMessage(t *testing.T) {
	const outboxSize = 16 << 20
	large := strings.Repeat("x", outboxSize-16<<10)
	short := strings.Repeat("y", 100) // too short to compress
	var accepted atomic.Int64
	u := setup{handler: handler{Compression: true, Message: func(c *conn, _ websocket.Message) error {
		if err := say(c, large); err != nil {
			return err
		}
		refusal := make(chan error)
		go func() {
			for accepted.Load() < 100 {
				if err := say(c, short); err != nil {
					refusal <- err
					return
				}
				accepted.Add(1)
			}
			refusal <- nil
		}()
		// Blocking the loop keeps the large message in the outbox.
		if err := <-refusal; !errors.Is(err, scheduler.ErrQueueFull) {
			t.Errorf("after %d messages the goroutine got %v", accepted.Load(), err)
		}
		return nil
	}}}
	u.virtual(t, func(s *site) {
		c := s.openOffering(chromiumOffer)
		c.send(text("begin"))
		c.wantCompressed(large)
		if accepted.Load() == 0 {
			s.Error("no message joined the outbox")
		}
		for range accepted.Load() {
			c.want(ws.OpText, short)
		}
	})
}

func TestGoroutinesMessagePassesByAnOutboxThatWasFlushedForAMove(t *testing.T) {
	large := strings.Repeat("x", 1<<20)
	u := setup{handler: handler{Compression: true, Message: func(c *conn, _ websocket.Message) error {
		if err := say(c, large); err != nil {
			return err
		}
		c.Flush()
		sent := make(chan error)
		go func() { sent <- say(c, "late") }()
		if err := <-sent; err != nil || c.OutboxBytes() > 0 {
			t.Errorf("the goroutine got %v, and the outbox has %d bytes", err, c.OutboxBytes())
		}
		return nil
	}}}
	u.virtual(t, func(s *site) {
		c := s.openOffering(chromiumOffer)
		c.send(text("begin"))
		c.want(ws.OpText, large)
		c.want(ws.OpText, "late")
	})
}
