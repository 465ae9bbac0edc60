package main

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rota/rota/client"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

type service struct {
	db        *pgxpool.Pool
	pricesURL string
}

func (s *service) get(w *server.Response, r *server.Request) error {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		return server.Error(http.StatusBadRequest, "the id must be a number")
	}
	found, err := scheduler.Offload(r.Task(), func(ctx context.Context) (order, error) {
		return findOrder(ctx, s.db, id)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return server.Error(http.StatusNotFound, "no such order")
	} else if err != nil {
		return err
	}
	return w.JSON(http.StatusOK, found)
}

func (s *service) create(w *server.Response, r *server.Request) error {
	var wanted order
	if err := r.ReadJSON(&wanted); err != nil {
		return err // 400 or 413
	}
	if wanted.Item == "" || wanted.Quantity < 1 || wanted.Quantity > 1000 {
		return server.Error(http.StatusBadRequest, "an order needs an item, and a quantity from 1 to 1000")
	}
	each, err := s.price(r.Task(), wanted.Item)
	if err != nil {
		return err
	}
	wanted.Cents = each * wanted.Quantity
	saved, err := scheduler.Offload(r.Task(), func(ctx context.Context) (order, error) {
		return insertOrder(ctx, s.db, wanted)
	})
	if err != nil {
		return err
	}
	return w.JSON(http.StatusCreated, saved)
}

// price asks the prices service what one item costs.
func (s *service) price(task *scheduler.Task, item string) (int64, error) {
	var price struct{ Cents int64 }
	err := client.Default.GetJSON(task, s.pricesURL+"/price?item="+url.QueryEscape(item), &price)
	if reply, ok := errors.AsType[*client.StatusError](err); ok && reply.Status == http.StatusNotFound {
		return 0, server.Error(http.StatusUnprocessableEntity, "no such item")
	} else if err != nil {
		return 0, &server.StatusError{Status: http.StatusBadGateway, Err: err} // Err is logged, not sent
	}
	return price.Cents, nil
}
