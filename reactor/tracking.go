package reactor

import (
	"fmt"

	"github.com/rota/rota/internal/loop/tracking"
)

func (c *Conn) track() {
	if resources := c.core().Resources(); resources != nil {
		c.ensureCold().record = resources.Begin(tracking.Connection, fmt.Sprint(c.RemoteAddr()))
	}
}

// record is nil unless c is tracked.
func (c *Conn) record() *tracking.Record {
	// The loop is asked first, as it is in the cache and the far end of c is not.
	if c.core().Resources() == nil || c.cold == nil {
		return nil
	}
	return c.cold.record
}

// noteAbandoned comes before a stop closes c, which would hide that its owner did not.
func (c *Conn) noteAbandoned() {
	if !c.closing() {
		c.record().Abandon()
	}
}
