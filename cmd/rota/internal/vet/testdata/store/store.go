// Package store is what the other test programs call across a package's border.
package store

import (
	"context"
	"database/sql"
	"net/http"
	"sync"
	"time"

	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

type Users struct{ DB *sql.DB }

func (u *Users) Name(ctx context.Context, id string) (name string, err error) {
	return name, u.row(ctx, id).Scan(&name)
}

func (u *Users) row(ctx context.Context, id string) *sql.Row {
	return u.DB.QueryRowContext(ctx, "SELECT name FROM users WHERE id = ?", id)
}

func (u *Users) Load(t *scheduler.Task, id string) (string, error) {
	return scheduler.Offload(t, func(ctx context.Context) (string, error) { return u.Name(ctx, id) })
}

// customers is what these constructors return, so their callers see no concrete type.
type customers interface {
	Name(ctx context.Context, id string) (string, error)
}

func OpenCustomers(db *sql.DB) (customers, error) {
	if db == nil {
		return nil, sql.ErrConnDone
	}
	return &Users{}, nil
}

type nobody struct{}

func (nobody) Name(context.Context, string) (string, error) { return "", sql.ErrNoRows }

func NoCustomers() customers { return nobody{} }

type doer interface {
	Do(*http.Request) (*http.Response, error)
}

// Rates keeps its client in an interface, so that its tests can replace it.
type Rates struct{ client doer }

func NewRates() *Rates { return &Rates{client: &http.Client{Timeout: time.Second}} }

func (r *Rates) Refresh() { r.client.Do(nil) }

func Retry(fn func() error) error {
	if fn() == nil {
		return nil
	}
	return fn()
}

func Background(fn func()) { go fn() }

func Every(l *scheduler.Loop, fn func()) { l.SetInterval(time.Second, func() { fn() }) }

func Blocking(t *scheduler.Task, fn func()) error {
	return t.Offload(func(context.Context) error { fn(); return nil })
}

func Nap() { time.Sleep(time.Second) }

// Audit blocks, which is right for a caller that offloads it.
func Audit(r *server.Request) { time.Sleep(time.Duration(len(r.Path()))) }

type Cache struct {
	mu     sync.Mutex
	values map[string][]byte
}

func (c *Cache) Put(key string, value []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values[key] = value
}

func (c *Cache) PutCopy(key string, value []byte) { c.Put(key, append([]byte(nil), value...)) }

func (c *Cache) Locked(fn func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fn()
}

var last []byte

func Frame(_ *server.Conn[int], frame []byte) error {
	last = frame
	return nil
}
