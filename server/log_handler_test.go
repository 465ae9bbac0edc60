package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/slogtest"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

// identifiedContext returns the context of a request that has ended. Its id is "r1".
func identifiedContext(t *testing.T) context.Context {
	t.Helper()
	contexts := make(chan context.Context, 1)
	site := servertest.HTTP(t, server.AssignRequestID(func(_ *server.Response, r *server.Request) error {
		contexts <- r.Context()
		return nil
	}))
	getWithID(site.URL, "r1")
	return rig.Receive(t, contexts)
}

// fixedContext handles every record with one context.
type fixedContext struct {
	slog.Handler
	ctx context.Context
}

func (h fixedContext) Handle(_ context.Context, r slog.Record) error {
	return h.Handler.Handle(h.ctx, r)
}
func (h fixedContext) WithGroup(name string) slog.Handler {
	return fixedContext{h.Handler.WithGroup(name), h.ctx}
}

func (h fixedContext) WithAttrs(attrs []slog.Attr) slog.Handler {
	return fixedContext{h.Handler.WithAttrs(attrs), h.ctx}
}

func TestLogHandlerKeepsTheRulesOfSlog(t *testing.T) {
	for id, ctx := range map[any]context.Context{nil: t.Context(), "r1": identifiedContext(t)} {
		var out bytes.Buffer
		slogtest.Run(t, func(*testing.T) slog.Handler {
			out.Reset()
			return fixedContext{server.NewLogHandler(slog.NewJSONHandler(&out, nil)), ctx}
		}, func(t *testing.T) (line map[string]any) {
			if err := json.Unmarshal(out.Bytes(), &line); err != nil || line["request_id"] != id {
				t.Fatalf("%s (%v): want the id %v", &out, err, id)
			}
			return line
		})
	}
}

// logWithout leaves out the fields that differ from run to run.
func logWithout(keys ...string) *slog.HandlerOptions {
	return &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if slices.Contains(keys, a.Key) {
			return slog.Attr{}
		}
		return a
	}}
}

func TestRequestAttrsAreAddedOnceOutsideGroupsAndReplacedByKey(t *testing.T) {
	ctx := identifiedContext(t)
	signIn(ctx, "guest")
	signIn(ctx, "ada")
	var out bytes.Buffer
	inner := server.NewLogHandler(slog.NewTextHandler(&out, logWithout("time", "level")))
	log := slog.New(server.NewLogHandler(slog.NewMultiHandler(inner))).With("a", 1)
	group := log.WithGroup("g").With("b", 2).With("c", 3)
	left, right := group.WithGroup("left"), group.WithGroup("right")

	log.InfoContext(ctx, "plain", "d", 4)
	left.InfoContext(ctx, "left", "d", 4)
	right.InfoContext(ctx, "right", "d", 4)
	left.Info("unrelated")
	left.DebugContext(ctx, "disabled")
	want := "msg=plain a=1 d=4 request_id=r1 user=ada\n" +
		"msg=left a=1 request_id=r1 user=ada g.b=2 g.c=3 g.left.d=4\n" +
		"msg=right a=1 request_id=r1 user=ada g.b=2 g.c=3 g.right.d=4\n" +
		"msg=unrelated a=1 g.b=2 g.c=3\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestGoroutinesOfOneRequestLoseNoAttrs(t *testing.T) {
	const goroutines = 16
	var out bytes.Buffer
	ctx, log := identifiedContext(t), slog.New(server.NewLogHandler(slog.NewTextHandler(&out, nil)))
	var all sync.WaitGroup
	for i := range goroutines {
		all.Go(func() {
			server.AddLogAttrs(ctx, slog.String(strconv.Itoa(i), "added"))
			log.InfoContext(ctx, "meanwhile")
		})
	}
	all.Wait()
	out.Reset()
	if log.InfoContext(ctx, "last"); bytes.Count(out.Bytes(), []byte("=added")) != goroutines {
		t.Errorf("attributes are missing from %s", &out)
	}
}
