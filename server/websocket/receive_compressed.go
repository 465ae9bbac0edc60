package websocket

import (
	"errors"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/server/internal/deflate"
)

const (
	// An unfinished message is inflated at each arrival until that has cost freeChecks, in units of checkUnit
	// bytes. From then on it must grow by checkGrowth between checks, which keeps their cost linear.
	freeChecks  = 128
	checkUnit   = 1 << 10
	checkGrowth = 4
)

// checkCompressed fails the connection if what has arrived of a message is bad already.
func (c *Conn[S]) checkCompressed(r received) {
	if r.size() == c.checked || c.checkCost >= freeChecks && r.size() < checkGrowth*c.checked {
		return
	}
	out, _ := c.inflate(r, false)
	c.checked = r.size()
	c.checkCost = uint8(min(int(c.checkCost)+1+(r.size()+len(out.B))/checkUnit, freeChecks))
	out.Put()
	c.keep(0)
}

func (c *Conn[S]) deliverCompressed(r received) {
	out, ok := c.inflate(r, true)
	if ok {
		c.keep(cap(out.B))
		c.deliver(Message{out.B[:len(out.B):len(out.B)], c.binary})
	}
	if c.debug() {
		buffer.Poison(out.B)
	}
	out.Put()
}

// inflate may await. Unless it reports ok, the connection is closing.
func (c *Conn[S]) inflate(r received, whole bool) (out *buffer.Bytes, ok bool) {
	out, err := inflate(inflation{received: r, whole: whole, text: !c.binary, limit: c.endpoint.MaxMessage}, (*connPacer[S])(c))
	if refusal, refused := errors.AsType[*CloseError](err); refused {
		c.fail(refusal)
	} else if err != nil { // its task was cancelled
		c.discarding = true
		c.tcp.Abort(err)
	}
	return out, err == nil
}

// connPacer slices a connection's inflating once the loop has used up the turn's share, and counts its memory.
type connPacer[S any] Conn[S]

func (p *connPacer[S]) worked(bytes int) error {
	engine := deflate.Engines.Get(p.tcp.Worker())
	if engine.HasTime() {
		engine.Spend(bytes)
		return nil
	}
	return p.tcp.Task().Checkpoint()
}

func (p *connPacer[S]) grow(bytes int) error {
	(*Conn[S])(p).keep(bytes)
	return seam.Open(p.tcp).AwaitPermit()
}
