package demo

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// pacedHash consumes bytes at a rate, or at once if that is 0.
type pacedHash struct {
	hash  hash.Hash
	rate  int64
	due   time.Time
	sleep func(time.Duration) error
}

func newPacedHash(query url.Values, sleep func(time.Duration) error) (h *pacedHash, err error) {
	h = &pacedHash{hash: sha256.New(), due: time.Now(), sleep: sleep}
	if query.Has("rate") {
		h.rate, err = number(query, "rate", 1, math.MaxInt64)
	}
	return h, err
}

func (h *pacedHash) Write(data []byte) (int, error) {
	h.hash.Write(data)
	if h.rate == 0 {
		return len(data), nil
	}
	// Against a schedule, so that timers' rounding does not add up.
	h.due = h.due.Add(time.Duration(len(data)) * time.Second / time.Duration(h.rate))
	return len(data), h.sleep(time.Until(h.due))
}

func (h *pacedHash) hex() string { return hex.EncodeToString(h.hash.Sum(nil)) }

func digest(w *server.Response, r *server.Request) error {
	sum, err := newPacedHash(r.Query(), r.Task().Sleep)
	if err != nil {
		return err
	}
	consume := func(_ *scheduler.Task, data []byte) error {
		_, err := sum.Write(data)
		return err
	}
	if err := backpressure.Pipe(r.Task(), r.Source(), backpressure.SinkFunc[[]byte](consume)); err != nil {
		return err
	}
	return w.Text(http.StatusOK, sum.hex())
}
