package demo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// roundsPerCheck is a few microseconds of work.
const roundsPerCheck = 64

// rehash applies SHA-256 to 32 zero bytes, rounds times, unless check fails.
func rehash(rounds int64, check func() error) (string, error) {
	var sum [sha256.Size]byte
	for i := range rounds {
		if i%roundsPerCheck == 0 {
			if err := check(); err != nil {
				return "", err
			}
		}
		sum = sha256.Sum256(sum[:])
	}
	return hex.EncodeToString(sum[:]), nil
}

func cpu(w *server.Response, r *server.Request) error {
	rounds, err := count(r.Query(), "rounds")
	if err != nil {
		return err
	}
	// A client that has half-closed may still be waiting, so a short job is finished. A long one is abandoned.
	defer r.Task().Loop().SetTimeout(time.Second, r.CancelOnHalfClose).Stop()

	var sum string
	switch cmp.Or(strings.ToLower(strings.TrimSpace(r.Query().Get("how"))), "slice") {
	case "slice":
		sum, err = rehash(rounds, r.Task().Checkpoint)
	case "pool":
		sum, err = scheduler.Compute(r.Task(), func(ctx context.Context) (string, error) { return rehash(rounds, ctx.Err) }, scheduler.Named("rehash"))
	case "block":
		sum, err = rehash(rounds, func() error { return nil })
	default:
		err = server.Error(http.StatusBadRequest, "parameter how must be slice, pool or block")
	}
	if err != nil {
		return err
	}
	return w.Text(http.StatusOK, sum)
}
