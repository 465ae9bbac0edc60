// Command orders keeps orders in PostgreSQL, and asks another service for their prices.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

var (
	addr   = flag.String("addr", ":8080", "the address to listen on")
	prices = flag.String("prices", "http://localhost:9090", "the URL of the prices service")
	rate   = flag.Int("rate", 10, "the orders that one client may place in a second")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	srv := server.New(server.Config{
		CleartextHTTP2: true,
		NeverShed:      []string{"GET /livez", "GET /readyz"},
	})

	db, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL")) // connects at the first query
	if err != nil {
		return err
	}
	defer db.Close()
	if srv.Role().Serves() { // false only in the primary of process mode
		if err := migrate(ctx, db); err != nil {
			return fmt.Errorf("migrating the database: %w", err)
		}
	}

	mux, err := routes(&service{db: db, pricesURL: *prices})
	if err != nil {
		return err
	}
	mux.Mount("GET /livez", srv.Liveness())
	mux.Mount("GET /readyz", srv.Readiness(db.Ping))
	srv.HTTP(*addr, mux)
	return srv.Run(ctx) // after a signal, it finishes the requests under way
}

func routes(s *service) (*server.Mux, error) {
	inFlight, err := semaphore.New(semaphore.Config{
		Name: "orders", Limit: 32, Queue: 256, Timeout: time.Second, Shared: true,
	})
	if err != nil {
		return nil, err
	}
	perClient, err := ratelimit.NewKeyed[netip.Prefix](ratelimit.KeyedConfig{
		PerKey: ratelimit.Config{Name: "new-orders", Rate: *rate},
	})
	if err != nil {
		return nil, err
	}

	mux := server.NewMux()
	mux.Use(server.AssignRequestID)
	timed := mux.With(server.Timeout(3 * time.Second))
	guard := server.Guard(inFlight)
	timed.With(guard).Handle("GET /orders/{id}", s.get)
	timed.With(server.RateLimitBy(perClient, (*server.Request).ClientKey), guard).Handle("POST /orders", s.create)
	return mux, nil
}
