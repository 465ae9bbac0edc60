// Package shopapi is the handlers of a layered service. They know their store only as an interface.
package shopapi

import (
	"context"
	"encoding/json"
	"html/template"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

type Customers interface {
	Name(ctx context.Context, id string) (string, error)
}

type Prices interface{ Price(id string) int }

type API struct {
	Customers Customers
	Prices    Prices
	limiter   *rate.Limiter
	client    *http.Client
	page      *template.Template
	once      sync.Once
	mu        sync.RWMutex
	cached    map[string]string
	lastBody  []byte
	hits      atomic.Int64
}

type Ctx struct {
	W    *server.Response
	R    *server.Request
	User string
}

var contexts = sync.Pool{New: func() any { return new(Ctx) }}

func wrap(h func(*Ctx) error) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		c := contexts.Get().(*Ctx)
		defer contexts.Put(c)
		c.W, c.R = w, r
		return h(c)
	}
}

func (a *API) Routes(mux *server.Mux) {
	for pattern, h := range map[string]server.HandlerFunc{"/name": a.name, "/both": a.both, "/hook": a.hook, "/page": a.render} {
		mux.Handle(pattern, h)
	}
	mux.Handle("/slow", wrap(func(c *Ctx) error {
		return a.limiter.Wait(c.R.Context()) // want "rate.Limiter.Wait -> .* blocks"
	}))
	mux.Handle("/quick", wrap(func(c *Ctx) error {
		go func(user string) { time.Sleep(time.Duration(len(user))) }(c.User)
		return c.W.JSON(200, a.limiter.Allow())
	}))
}

func (a *API) name(w *server.Response, r *server.Request) error {
	id := r.PathValue("id")
	a.mu.RLock()
	name, ok := a.cached[id]
	a.mu.RUnlock()
	if !ok {
		name, _ = a.Customers.Name(r.Context(), id)
	}
	return w.JSON(200, map[string]any{name: a.Prices.Price(id)})
}

func (a *API) fetch(r *server.Request, url string) *scheduler.Future[int] {
	return scheduler.Go(r.Context(), r.Task().Loop(), func(t *scheduler.Task) (int, error) {
		return scheduler.Offload(t, func(context.Context) (int, error) {
			reply, err := a.client.Get(url + r.Path())
			if err != nil {
				return 0, err
			}
			return reply.StatusCode, reply.Body.Close()
		})
	})
}

func (a *API) both(w *server.Response, r *server.Request) error {
	err := r.Task().Offload(func(ctx context.Context) error {
		g, ctx := errgroup.WithContext(ctx)
		for _, key := range []string{"a", "b"} {
			g.Go(func() error {
				_, err := a.Customers.Name(ctx, r.PathValue(key))
				return err
			})
		}
		return g.Wait()
	})
	if err != nil {
		return err
	}
	status, err := a.fetch(r, "http://127.0.0.1").Await(r.Task())
	return w.JSON(status, err)
}

func (a *API) remember(r *server.Request) {
	a.lastBody, _ = r.BorrowBody()
}

func (a *API) hook(w *server.Response, r *server.Request) error {
	a.remember(r)                  // want "borrowed bytes escape into a through shopapi.API.remember"
	a.fetch(r, "http://127.0.0.1") // want "the request escapes into a later callback through shopapi.API.fetch"
	reply, err := scheduler.Offload(r.Task(), func(context.Context) (*http.Response, error) { return a.client.Get("http://127.0.0.1") })
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	var event struct{ Payload json.RawMessage }
	json.NewDecoder(reply.Body).Decode(&event) // want "json.Decoder.Decode blocks"
	body, _ := r.BorrowBody()
	json.Unmarshal(body, &event)
	go func() { a.hits.Add(int64(len(event.Payload))) }()
	return w.Text(202, "")
}

func (a *API) render(w *server.Response, _ *server.Request) error {
	a.once.Do(func() { a.page = template.Must(template.ParseFS(os.DirFS("."), "*.html")) })
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.page.Execute(w, a.cached) // want "held while template.Template.Execute awaits"
}
