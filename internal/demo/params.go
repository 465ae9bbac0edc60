package demo

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/server"
)

// number returns a query parameter from least to most, or a 400 that names it.
func number(r *server.Request, name string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(r.Query().Get(name)), 10, 64)
	if err != nil || n < least || n > most {
		return 0, server.Error(http.StatusBadRequest, fmt.Sprintf("parameter %s must be a whole number from %d to %d", name, least, most))
	}
	return n, nil
}

func milliseconds(r *server.Request, name string) (time.Duration, error) {
	ms, err := number(r, name, 0, (24 * time.Hour).Milliseconds())
	return time.Duration(ms) * time.Millisecond, err
}
