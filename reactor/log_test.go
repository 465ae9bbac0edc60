package reactor_test

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

func TestBareLoopTurnsWhileItsLogIsStuckAndFlushesItAtItsEnd(t *testing.T) {
	for _, kind := range []string{"scheduler", "reactor"} {
		t.Run(kind, func(t *testing.T) {
			rig.Simulate(t, 1, rig.Choppy, func(r *rig.Rig) {
				unread, w := io.Pipe()
				log := slog.New(slog.NewTextHandler(w, nil))
				l, err := scheduler.New(scheduler.Config{Logger: log})
				r.Must(err)
				run := l.Run
				if kind == "reactor" {
					withIO, err := reactor.New(reactor.Config{Driver: reactor.Driver(r.Driver), Logger: log})
					r.Must(err)
					l, run = withIO.Loop, withIO.Run
				}
				for range 3 {
					l.SetImmediate(func() { panic("boom") })
				}
				logged := make(chan []byte)
				l.SetTimeout(time.Minute, func() {
					time.AfterFunc(time.Second, func() {
						all, _ := io.ReadAll(unread) // it ends with the pipe
						logged <- all
					})
				})
				r.Must(run(context.Background()))
				r.Must(w.Close())
				if lines := strings.Count(string(<-logged), "callback crashed"); lines != 3 {
					r.Errorf("%d crashes were logged before Run returned", lines)
				}
			})
		})
	}
}
