package redis

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

const instanceWorkers = 2

func TestMain(m *testing.M) {
	if os.Getenv("ROTA_TEST_INSTANCE") == "" {
		m.Run()
	} else if err := serve(cluster.Mode(os.Args[1]), os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

// serve is an instance's main function.
func serve(mode cluster.Mode, url, control string) error {
	const timeout = 20 * time.Second // so that a busy machine is not taken for an outage
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	shared := must(New(Config{URL: url, Logger: logger, Timeout: timeout, RateTimeout: timeout}))
	defer shared.Close()
	topics := must(server.NewTopics(server.TopicsConfig{Broker: shared.Topics(), BrokerTimeout: timeout}))
	limiter := must(ratelimit.New(ratelimit.Config{Name: "rated", Rate: 10, Per: 24 * time.Hour, Store: shared.Rates()}))

	mux := server.NewMux()
	mux.With(server.RateLimit(limiter)).Handle("POST /rated", func(w *server.Response, _ *server.Request) error {
		return w.Text(http.StatusOK, "ok")
	})
	mux.Handle("POST /publish", func(w *server.Response, r *server.Request) error {
		body, err := r.BorrowBody()
		if err != nil {
			return err
		}
		at, err := topics.PublishWait(r.Task(), "news", body)
		if err != nil {
			return w.Text(http.StatusServiceUnavailable, err.Error())
		}
		return w.Text(http.StatusOK, fmt.Sprint(at.Number))
	})
	mux.Handle("GET /subscribe", func(w *server.Response, _ *server.Request) error {
		stream, err := w.Events()
		if err != nil {
			return err
		}
		if err := stream.Subscribe(topics, "news"); err != nil {
			return err
		}
		return stream.Wait()
	})
	mux.Handle("POST /memory", func(w *server.Response, _ *server.Request) error {
		heap := rig.LiveHeap()
		return w.Text(http.StatusOK, fmt.Sprint(os.Getpid(), heap, runtime.NumGoroutine()))
	})

	cfg := server.Config{Mode: mode, Workers: instanceWorkers, Logger: logger, MaxLag: time.Hour, StallThreshold: reactor.NoStallReports}
	cfg.Supervision = cluster.Supervision{ControlSocket: control, HangTimeout: time.Minute}
	srv := server.New(cfg)
	listener := srv.HTTP("127.0.0.1:0", mux)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := srv.Start(ctx); err != nil {
		return err
	}
	if mode != cluster.ProcessMode || srv.Role() == cluster.Primary {
		fmt.Fprintln(os.Stderr, "serving at", listener.Addr())
	}
	return srv.Wait()
}

// instance is a running service.
type instance struct {
	site         *site
	url, control string
}

// web opens a connection for each request, so that it never repeats one, and so that requests reach every worker.
var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (s *site) startInstances(mode cluster.Mode) (both []instance) {
	for i := range 2 {
		control := fmt.Sprint(s.Socket, i)
		cmd := exec.Command(rig.Self(s), string(mode), s.URL, control)
		cmd.Env = []string{"ROTA_TEST_INSTANCE=1"}
		address := rig.StartFor(s, cmd, 20*time.Minute).AwaitLog(`serving at (\S+)\n`)[1]
		both = append(both, instance{s, "http://" + address, control})
	}
	return both
}

// post returns the reply's body, or an error with it if the status is not 200.
func (in instance) post(path, body string) (string, error) {
	reply, err := web.Post(in.url+path, "text/plain", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%d %s", reply.StatusCode, text)
	}
	return string(text), err
}

// reload returns once the old workers have exited.
func (in instance) reload() {
	ask := func(request controlsock.Request) cluster.Status {
		status, err := controlsock.Ask[cluster.Status](in.site.Context(), in.control, request)
		in.site.Must(err)
		return status
	}
	ask(controlsock.Request{Command: controlsock.Reload})
	in.site.Eventually("the old workers' exit", func() bool {
		workers := ask(controlsock.Request{Command: controlsock.Status}).Workers
		return !slices.ContainsFunc(workers, func(w cluster.WorkerStatus) bool { return w.State != cluster.WorkerServing })
	})
}

// The entries of a reader's log, beside messages.
const gapEntry, lastEntry = "gap", "last"

// reader is a client of /subscribe that comes back with its last id, as a browser does.
type reader struct {
	instances   []instance
	random      *rand.Rand // nil if it never leaves
	placed      func()     // called once it has an id
	id          string
	log         []string // each message's first word, and gaps
	connections int
}

var errLeft = errors.New("the reader chose to leave")

// run returns after lastEntry.
func (r *reader) run(ctx context.Context) error {
	for len(r.log) == 0 || r.log[len(r.log)-1] != lastEntry {
		at, away := r.instances[r.connections%len(r.instances)], time.Duration(0)
		if r.random != nil {
			at, away = r.instances[r.random.IntN(len(r.instances))], time.Duration(r.random.IntN(200))*time.Millisecond
		}
		if err := r.visit(ctx, at); errors.Is(err, errLeft) {
			time.Sleep(away)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) visit(ctx context.Context, at instance) error {
	request := must(http.NewRequestWithContext(ctx, http.MethodGet, at.url+"/subscribe", nil))
	if r.id != "" {
		request.Header.Set("Last-Event-ID", r.id)
	}
	reply, err := web.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	r.connections++
	lines, fields := bufio.NewScanner(reply.Body), map[string]string{}
	for lines.Scan() {
		if name, value, _ := strings.Cut(lines.Text(), ": "); name != "" {
			fields[name] = value
			continue
		}
		if id, ok := fields["id"]; ok {
			r.id = id
			r.placed()
		}
		word, _, _ := strings.Cut(fields["data"], " ")
		if fields["event"] == "gap" {
			word = gapEntry
		}
		if word != "" {
			r.log = append(r.log, word)
		}
		if word == lastEntry {
			return nil
		}
		if r.random != nil && r.random.IntN(50) == 0 {
			return errLeft
		}
		clear(fields)
	}
	return lines.Err()
}
