package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/rota/rota/internal/testing/rig"
)

// asService makes the test binary run as the service.
const asService = "ORDERS_AS_SERVICE"

func TestMain(m *testing.M) {
	if os.Getenv(asService) != "" {
		main()
		return
	}
	m.Run()
}

// running is the service in a process of its own, and a client that speaks HTTP/2 to it.
type running struct {
	*rig.Rig
	process *rig.Process
	client  *http.Client
}

func start(t *testing.T, db *postgres, mode string, rate int) *running {
	prices := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.FormValue("item") {
		case "tea":
			fmt.Fprint(w, `{"cents":350}`)
		case "broken":
			http.Error(w, "a secret", http.StatusInternalServerError)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(prices.Close)

	r := &rig.Rig{T: t}
	socket := filepath.Join(socketFolder(r), "socket")
	cmd := exec.Command(rig.Self(t), "-addr", "unix:"+socket, "-prices", prices.URL, "-rate", fmt.Sprint(rate))
	cmd.Env = []string{asService + "=1", "DATABASE_URL=" + db.url, "ROTA_MODE=" + mode, "ROTA_CONTROL=off", "GOMAXPROCS=2"} // two workers
	transport := &http.Transport{
		Protocols: new(http.Protocols),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	s := &running{r, rig.Start(t, cmd), &http.Client{Transport: transport}}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		s.process.Signal(syscall.SIGTERM)
		if code := s.process.ExitCode(); code != 0 {
			t.Errorf("the service exited with %d", code)
		}
	})
	r.Eventually("the service is ready", func() bool { return strings.HasPrefix(s.ask("GET /readyz", ""), "200") })
	return s
}

// ask returns the reply's status and body, or the text of the error.
func (s *running) ask(route, body string) string {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, "http://orders"+path, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, strings.TrimSpace(string(reply)))
}

func (s *running) expect(route, body, prefix string) {
	s.Helper()
	if got := s.ask(route, body); !strings.HasPrefix(got, prefix) {
		s.Errorf("%s %s: got %q, want %q", route, body, got, prefix)
	}
}

const twoTeas = `{"item":"tea","quantity":2}`

func TestService(t *testing.T) {
	db := startPostgres(t)

	// This comes first, so that the workers race to make the table.
	t.Run("a reload under load loses and repeats no order", func(t *testing.T) { reloadUnderLoad(t, db) })

	t.Run("orders are checked, priced and kept", func(t *testing.T) {
		s := start(t, db, "worker", 1000)
		created, ok := strings.CutPrefix(s.ask("POST /orders", `{"id":-1,"item":"tea","quantity":2,"cents":1}`), "201 ")
		var got order
		if !ok || json.Unmarshal([]byte(created), &got) != nil || got.ID < 1 || got != (order{got.ID, "tea", 2, 700}) {
			t.Fatalf("got %q", created)
		}
		s.expect(fmt.Sprint("GET /orders/", got.ID), "", "200 "+created)
		s.expect("GET /orders/0", "", "404 no such order")
		s.expect("GET /orders/first", "", "400 the id must be a number")
		s.expect("POST /orders", "{", "400")
		s.expect("POST /orders", `{"item":"tea","quantity":0}`, "400 an order needs")
		s.expect("POST /orders", `{"item":"tea&more","quantity":1}`, "422 no such item")
		s.expect("POST /orders", `{"item":"broken","quantity":1}`, "502 Bad Gateway")
		s.process.AwaitLog("a secret")
	})

	t.Run("a client over its rate can still read", func(t *testing.T) {
		s := start(t, db, "worker", 1)
		s.expect("POST /orders", twoTeas, "201")
		s.Eventually("an order is refused", func() bool { return strings.HasPrefix(s.ask("POST /orders", twoTeas), "429") })
		s.expect("GET /orders/0", "", "404")
	})

	t.Run("without its database it is live but not ready", func(t *testing.T) {
		s := start(t, db, "worker", 1000)
		db.stop()
		s.expect("GET /readyz", "", "503")
		s.expect("GET /livez", "", "200")
		s.expect("GET /orders/1", "", "500")
	})
}

func reloadUnderLoad(t *testing.T, db *postgres) {
	s := start(t, db, "process", 1_000_000)
	var (
		placed  atomic.Int64
		clients sync.WaitGroup
	)
	load, stop := context.WithCancel(t.Context())
	defer clients.Wait()
	defer stop()
	for range 4 {
		clients.Go(func() {
			for load.Err() == nil {
				if got := s.ask("POST /orders", twoTeas); !strings.HasPrefix(got, "201") {
					t.Errorf("an order failed: %s", got)
					return
				}
				placed.Add(1)
			}
		})
	}
	awaitOrders := func() {
		target := placed.Load() + 50
		s.Eventually("more orders are placed", func() bool { return placed.Load() >= target || t.Failed() })
	}
	awaitOrders()
	s.process.Signal(syscall.SIGHUP)
	s.process.AwaitLog("reloaded")
	s.process.AwaitLogs("a worker exited", 2)
	awaitOrders()
	stop()
	clients.Wait()

	conn, err := pgx.Connect(t.Context(), db.url)
	s.Must(err)
	defer conn.Close(t.Context())
	var stored int64
	s.Must(conn.QueryRow(t.Context(), "SELECT count(*) FROM orders").Scan(&stored))
	if stored != placed.Load() {
		t.Errorf("%d orders were placed, and %d are stored", placed.Load(), stored)
	}
}
