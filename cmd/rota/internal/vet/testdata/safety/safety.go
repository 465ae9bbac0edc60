// Package safety has mistakes that have hurt running servers, beside what looks like them and is safe.
package safety

import (
	"context"
	"log"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2"
	"github.com/redis/go-redis/v9"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

func lateCookie(w *server.Response, _ *server.Request) error {
	go func() { // want "the response escapes into a goroutine"
		defer func() { recover() }()
		time.Sleep(time.Millisecond)
		w.SetCookie(&http.Cookie{Name: "session"})
	}()
	return w.Text(200, "ok")
}

func audit(r *server.Request) { log.Print(r.Header("Authorization")) }

func goAudit(w *server.Response, r *server.Request) error {
	go audit(r) // want "the request escapes into a goroutine.*copy out the values"
	go log.Print(r.Header("Authorization"))
	return w.Text(200, "ok")
}

func postBody(_ *server.Response, r *server.Request) error {
	http.Post("http://127.0.0.1", "text/plain", r.Body()) // want "http.Post blocks the loop: use Rota's package client"
	return r.Task().Offload(func(context.Context) error {
		_, err := http.Post("http://127.0.0.1", "text/plain", r.Body())
		return err
	})
}

var (
	mu  sync.Mutex
	doc map[string]string
)

// A whole response is queued, and never awaits.
func lockedJSON(w *server.Response, _ *server.Request) error {
	mu.Lock()
	defer mu.Unlock()
	return w.JSON(200, doc)
}

func lockedStream(w *server.Response, _ *server.Request) error {
	mu.Lock()
	defer mu.Unlock()
	for _, line := range doc {
		w.WriteString(line) // want "mu, locked at safety.go:.* is held while server.Response.WriteString awaits"
	}
	return nil
}

func lockedThread(w *server.Response, _ *server.Request) error {
	runtime.LockOSThread() // want "runtime.LockOSThread leaves the loop locked to its thread: defer"
	_, err := w.Write(make([]byte, 8<<20))
	return err
}

func unlockedThread(w *server.Response, _ *server.Request) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, err := w.Write(make([]byte, 8<<20))
	return err
}

var config = server.Config{OnStart: func(*scheduler.Task, *cluster.Worker) error {
	runtime.LockOSThread() // want "locked to its thread"
	return nil
}}

type echo struct{ gnet.BuiltinEventEngine }

func (*echo) OnTraffic(gnet.Conn) gnet.Action {
	runtime.LockOSThread() // want "locked to its thread"
	return gnet.None
}

func ignoredTimeout(mux *server.Mux, rdb *redis.Client) {
	mux.With(server.Timeout(300*time.Millisecond)).Handle("/", func(w *server.Response, r *server.Request) error {
		return w.Text(200, rdb.Get(r.Context(), "key").Val()) // want "redis.*Get blocks the loop: move the call into Task.Offload"
	})
}

func cleanUp(_ *server.Response, r *server.Request) error {
	task := r.Task()
	defer task.With(context.WithoutCancel(task.Context()), func() error {
		return task.Offload(func(context.Context) error { time.Sleep(time.Second); return nil })
	})
	return nil
}
