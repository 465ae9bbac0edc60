package observe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/rota/rota/cluster"
)

const checksPath = "/checks"

// readiness runs the checks where handlers run, as a primary has not opened what they look at.
func (a *Admin) readiness() http.Handler {
	if a.srv.Role() == cluster.Primary && len(a.checks) > 0 {
		return a.srv.Readiness(a.checkWorkers)
	}
	return a.srv.Readiness(a.checks...)
}

// checkWorkers passes once any worker has, so that one which is frozen or being replaced does not count.
func (a *Admin) checkWorkers(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error, a.srv.WorkerCount())
	for id := range cap(results) {
		go func() { results <- checkWorker(ctx, id) }()
	}
	var failures []error
	for range cap(results) {
		err := <-results
		if err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func checkWorker(ctx context.Context, id int) error {
	response, body, err := fetch(ctx, id, tunnelRequest{URL: checksPath})
	if err == nil && response.Status != http.StatusOK {
		why, _ := io.ReadAll(body) // it is in memory
		err = errors.New(strings.TrimSpace(string(why)))
	}
	if err != nil {
		return fmt.Errorf("worker %d: %w", id, err)
	}
	return nil
}
