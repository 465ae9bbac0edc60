// Command import takes a bulk upload of any size, one JSON record on each line,
// and stores it in a slow database. The upload is slowed to the database's pace.
//
//	go run ./examples/import
//	yes '{"name":"bolt","count":3}' | head -n 100000 | curl -T - -X POST 127.0.0.1:8080/import
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

const batchSize = 500

type record struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// batches parses lines, and gathers them for the database.
func batches() backpressure.Stage[string, []record] {
	var batch []record
	number := 0
	flush := func(_ *scheduler.Task, emit func([]record) error) error {
		full := batch
		batch = nil
		if len(full) == 0 {
			return nil
		}
		return emit(full)
	}
	each := func(t *scheduler.Task, line string, emit func([]record) error) error {
		number++
		if strings.TrimSpace(line) == "" {
			return nil
		}
		var r record
		if json.Unmarshal([]byte(line), &r) != nil {
			return server.Error(http.StatusBadRequest, fmt.Sprintf("line %d is not a record", number))
		}
		batch = append(batch, r)
		if len(batch) < batchSize {
			return nil
		}
		return flush(t, emit)
	}
	return backpressure.Stage[string, []record]{Each: each, Flush: flush, Watermarks: backpressure.Watermarks{High: 2}}
}

// importer returns a handler that gives each batch to insert, which may block.
func importer(insert func(context.Context, []record) (int, error)) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		stored := 0
		store := backpressure.SinkFunc[[]record](func(t *scheduler.Task, batch []record) error {
			n, err := scheduler.Offload(t, func(ctx context.Context) (int, error) { return insert(ctx, batch) })
			stored += n
			return err
		})
		lines := backpressure.Lines(r.Source(), 4<<10)
		err := backpressure.Pipe(r.Task(), backpressure.Transform(r.Task(), lines, batches()), store)
		w.Header().Set("Records-Stored", fmt.Sprint(stored)) // also on a failure, so that the client can resume
		switch {
		case errors.Is(err, backpressure.ErrLineTooLong):
			return server.Error(http.StatusBadRequest, err.Error())
		case err != nil:
			return err
		default:
			return w.Text(http.StatusOK, fmt.Sprintln("stored", stored))
		}
	}
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve")
	flag.Parse()

	imports, err := semaphore.New(semaphore.Config{Limit: 4, Queue: 16, Timeout: time.Second})
	if err != nil {
		log.Fatal(err)
	}
	slowDatabase := func(_ context.Context, batch []record) (int, error) {
		time.Sleep(10 * time.Millisecond)
		return len(batch), nil
	}
	mux := server.NewMux()
	mux.With(server.Guard(imports)).Handle("POST /import", importer(slowDatabase))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	srv := server.New(server.Config{})
	srv.HTTP(*listen, mux)
	if err := srv.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
