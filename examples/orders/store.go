package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

type order struct {
	ID       int64  `json:"id"`
	Item     string `json:"item"`
	Quantity int64  `json:"quantity"`
	Cents    int64  `json:"cents"`
}

// migrate takes a lock, because all worker processes run it at the same time.
func migrate(ctx context.Context, db *pgxpool.Pool) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			SELECT pg_advisory_xact_lock(1);
			CREATE TABLE IF NOT EXISTS orders (
				id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
				item text NOT NULL, quantity bigint NOT NULL, cents bigint NOT NULL)`)
		return err
	})
}

func insertOrder(ctx context.Context, db *pgxpool.Pool, o order) (order, error) {
	const query = "INSERT INTO orders (item, quantity, cents) VALUES ($1, $2, $3) RETURNING id"
	err := db.QueryRow(ctx, query, o.Item, o.Quantity, o.Cents).Scan(&o.ID)
	return o, err
}

func findOrder(ctx context.Context, db *pgxpool.Pool, id int64) (order, error) {
	const query = "SELECT item, quantity, cents FROM orders WHERE id = $1"
	o := order{ID: id}
	err := db.QueryRow(ctx, query, id).Scan(&o.Item, &o.Quantity, &o.Cents)
	return o, err
}
