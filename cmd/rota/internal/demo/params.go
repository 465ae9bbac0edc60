package demo

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/server"
)

// number returns a query parameter from least to most, or a 400 that names it.
func number(query url.Values, name string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(query.Get(name)), 10, 64)
	if err != nil || n < least || n > most {
		return 0, server.Error(http.StatusBadRequest, fmt.Sprintf("parameter %s must be a whole number from %d to %d", name, least, most))
	}
	return n, nil
}

func count(query url.Values, name string) (int64, error) {
	return number(query, name, 0, math.MaxInt64)
}

func milliseconds(query url.Values) (time.Duration, error) {
	ms, err := number(query, "ms", 0, (24 * time.Hour).Milliseconds())
	return time.Duration(ms) * time.Millisecond, err
}
