package demo

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"net/http"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

func digest(w *server.Response, r *server.Request) (err error) {
	var rate int64
	if r.Query().Has("rate") {
		if rate, err = number(r, "rate", 1, math.MaxInt64); err != nil {
			return err
		}
	}
	hash, due := sha256.New(), time.Now()
	consume := func(t *scheduler.Task, data []byte) error {
		if hash.Write(data); rate == 0 {
			return nil
		}
		// Against a schedule, so that timers' rounding does not add up.
		due = due.Add(time.Duration(len(data)) * time.Second / time.Duration(rate))
		return t.Sleep(time.Until(due))
	}
	if err := backpressure.Pipe(r.Task(), r.Source(), backpressure.SinkFunc[[]byte](consume)); err != nil {
		return err
	}
	return w.Text(http.StatusOK, hex.EncodeToString(hash.Sum(nil)))
}
