package locks

import (
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/rota/rota/cmd/rota/internal/vet/testdata/store"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

type app struct {
	sync.RWMutex
	mu    sync.Mutex
	users *store.Users
	cache *store.Cache
	name  string
}

func (a *app) deferred(t *scheduler.Task) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return t.Sleep(1) // want "a.mu, locked at locks.go:23:2, is held while scheduler.Task.Sleep awaits.*unlock before"
}

func (a *app) inCallee(t *scheduler.Task) {
	a.RLock()
	a.users.Load(t, "7") // want "held while store.Users.Load -> scheduler.Offload awaits"
	a.RUnlock()
	a.users.Load(t, "7")
}

func (a *app) branches(t *scheduler.Task, early bool) error {
	a.mu.Lock()
	if early {
		a.mu.Unlock()
		return t.Yield()
	}
	if t.Err() != nil || label(t) == "" {
		a.mu.Unlock()
		return nil
	}
	t.Yield() // want "held while"
	a.mu.Unlock()
	return t.Yield()
}

func label(t *scheduler.Task) string { return fmt.Sprint(t.Context()) }

func (a *app) middleware(next server.HandlerFunc) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		a.mu.Lock()
		defer a.mu.Unlock()
		return next(w, r) // want "held while next awaits"
	}
}

func (a *app) bodies(w *server.Response, r *server.Request) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	r.ReadJSON(&a.name)                       // want "ReadJSON awaits"
	io.ReadAll(r.Body())                      // want "io.ReadAll awaits"
	json.NewDecoder(r.Body()).Decode(&a.name) // want "Decode awaits"
	json.NewEncoder(w).Encode(a.name)
	fmt.Fprintln(w, "the second write") // want "fmt.Fprintln awaits"
	return nil
}

func (a *app) lock()   { a.mu.Lock() }
func (a *app) unlock() { a.mu.Unlock() }

func (a *app) wrappers(t *scheduler.Task) error {
	a.lock()
	t.Yield() // want "a.mu, locked"
	a.unlock()
	func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		t.Loop().SetImmediate(func() {})
	}()
	t.Yield()
	return a.cache.Locked(t.Yield) // want "c.mu, locked by a.cache.Locked, is held"
}

func (a *app) deferredAwait(t *scheduler.Task) {
	defer t.Yield()
	a.mu.Lock()
	defer a.mu.Unlock()
	defer t.Sleep(1) // want "Sleep awaits"
}

func (a *app) accepted(t *scheduler.Task) {
	a.mu.Lock() //rota:ignore only this job takes it on a loop
	defer a.mu.Unlock()
	t.Yield()
}

func (a *app) unlocksOnce(t *scheduler.Task) error {
	a.mu.Lock()
	unlock := sync.OnceFunc(a.mu.Unlock)
	defer unlock()
	t.Yield() // want "held while"
	unlock()
	return t.Yield()
}
