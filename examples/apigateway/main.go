// Command apigateway fronts an HTTP service: a fan-out route, a proxied path, a rate for each API key, a site and CORS.
//
//	API_KEYS=key1,key2 go run . -upstream http://127.0.0.1:9000
//	curl -H 'X-API-Key: key1' 127.0.0.1:8080/api/overview/7
package main

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/rs/cors"

	"github.com/rota/rota/client"
	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/files"
	"github.com/rota/rota/server/proxy"
)

func routes(upstream string, keys []string, perKey ratelimit.Config) (*server.Mux, error) {
	rates, ratesErr := ratelimit.NewKeyed[string](ratelimit.KeyedConfig{PerKey: perKey})
	forward, proxyErr := proxy.New(proxy.Config{Upstreams: []string{upstream}, StripPrefix: "/api"})
	site, siteErr := files.New(files.Config{Dir: "public", Fallback: "index.html"})
	if err := errors.Join(ratesErr, proxyErr, siteErr); err != nil {
		return nil, err
	}
	requireKey := func(next server.HandlerFunc) server.HandlerFunc {
		return func(w *server.Response, r *server.Request) error {
			key := r.Header("X-API-Key")
			matches := func(known string) bool { return subtle.ConstantTimeCompare([]byte(known), []byte(key)) == 1 }
			if key == "" || !slices.ContainsFunc(keys, matches) {
				return server.Error(http.StatusUnauthorized, "send a valid X-API-Key")
			}
			if err := rates.Allow(r.Task(), key, 1); err != nil {
				return err // 429 with Retry-After
			}
			return next(w, r)
		}
	}
	mux := server.NewMux()
	api := mux.Group("/api").With(server.FromHTTPMiddleware(cors.AllowAll().Handler), requireKey) // a preflight has no key
	api.Handle("GET /overview/{id}", overview(upstream))
	api.Handle("/", forward.Serve)
	mux.Handle("/", site.Serve)
	return mux, nil
}

// overview makes three calls at once, and joins their replies.
func overview(upstream string) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		get := func(kind string) *client.Request {
			return &client.Request{URL: upstream + "/" + kind + "?user=" + url.QueryEscape(r.PathValue("id"))}
		}
		var profile, orders, alerts json.RawMessage
		replies, err := client.Default.All(r.Task(), get("profile"), get("orders"), get("alerts"))
		if err == nil {
			err = errors.Join(replies[0].JSON(&profile), replies[1].JSON(&orders), replies[2].JSON(&alerts))
		}
		if err != nil {
			return &server.StatusError{Status: http.StatusBadGateway, Err: err}
		}
		return w.JSON(http.StatusOK, map[string]json.RawMessage{"profile": profile, "orders": orders, "alerts": alerts})
	}
}

func main() {
	address := flag.String("http", "127.0.0.1:8080", "the `address` to listen on")
	upstream := flag.String("upstream", "http://127.0.0.1:9000", "the service's `URL`")
	flag.Parse()
	mux, err := routes(*upstream, strings.Split(os.Getenv("API_KEYS"), ","), ratelimit.Config{Name: "keys", Rate: 100})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	srv := server.New(server.Config{})
	srv.HTTP(*address, mux)
	if err := srv.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
