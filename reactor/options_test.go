package reactor_test

import (
	"errors"
	"testing"
	"time"

	"github.com/rota/rota/reactor"
)

func TestOptionsSuitEveryOpenConnection(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		path := "unix:" + w.socketPath()
		w.serve(path, echo)
		for _, address := range []string{path, w.serve(anyPort, echo).Addr().String()} {
			c, err := w.dial(w.Context(), address, nil)
			w.Must(err)
			var negative, closed error
			w.do(func() {
				err = errors.Join(c.SetNoDelay(false), c.SetNoDelay(true), c.SetKeepAlive(time.Minute), c.SetKeepAlive(0),
					c.SetReadBuffer(1<<16), c.SetWriteBuffer(1<<16))
				negative = c.SetReadBuffer(-7)
				c.Abort(nil)
				closed = c.SetNoDelay(true)
			})
			w.Must(err)
			wantMention(w, negative, "-7")
			w.wantErr(closed, reactor.ErrClosed)
		}
	})
}
