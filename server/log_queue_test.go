package server_test

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// heldLog takes no line until it is released, and then takes its time. Read it once the server has stopped.
type heldLog struct {
	strings.Builder
	released chan struct{}
}

func newHeldLog() (*heldLog, *slog.Logger) {
	held := &heldLog{released: make(chan struct{})}
	return held, slog.New(slog.NewTextHandler(held, nil))
}

func (h *heldLog) Write(p []byte) (int, error) {
	<-h.released
	time.Sleep(time.Microsecond)
	return h.Builder.Write(p)
}

// withHeldLog runs test on the simulator, with a Config.Logger that is held.
func withHeldLog(t *testing.T, wrap func(*slog.Logger) *slog.Logger, test func(*httpSite, *heldLog)) {
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		held, log := newHeldLog()
		r.Logger = wrap(log)
		test(httpStart(r, server.Config{}, "127.0.0.1:0", nil), held)
	})
}

func (s *httpSite) releaseAndStop(held *heldLog) string {
	close(held.released)
	s.cancel()
	s.Must(s.srv.Wait())
	return held.String()
}

func TestLinesBeyondTheQueueAreDroppedAndCounted(t *testing.T) {
	withHeldLog(t, func(log *slog.Logger) *slog.Logger { return log }, func(s *httpSite, held *heldLog) {
		const requests = 100
		s.handle("/fail", httpFail(errors.New(strings.Repeat("x", 256<<10))))
		c := s.dial("")
		defer c.Close()
		for range requests {
			c.send(httpHead("GET /fail")).want(http.StatusInternalServerError, "Internal Server Error\n")
		}
		logged := s.releaseAndStop(held)
		report := regexp.MustCompile(`"log lines were dropped" lines=(\d+)`).FindStringSubmatch(logged)
		s.equal("drops are reported", report != nil, true)
		s.equal("lines dropped", report[1], strconv.Itoa(requests-strings.Count(logged, "handler failed")))
	})
}

func TestQueuedLineHasTheRequestsAttributesAsTheyWere(t *testing.T) {
	grouped := func(log *slog.Logger) *slog.Logger {
		return slog.New(server.NewLogHandler(log.Handler())).WithGroup("app")
	}
	withHeldLog(t, grouped, func(s *httpSite, held *heldLog) {
		s.use(server.AssignRequestID)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			cart := map[string]int{"tea": 1}
			server.AddLogAttrs(r.Context(), slog.String("user", "nobody"), slog.Any("cart", cart))
			r.Task().Loop().Logger().InfoContext(r.Context(), "first", "n", 1)
			r.Task().Loop().Logger().InfoContext(r.Context(), "second", "n", 2)
			signIn(r.Context(), "ada")
			cart["tea"]++
			return httpHello(w, r)
		})
		c := s.dial(httpHead("GET /", idField("abc")))
		c.want(http.StatusOK, "hello")
		c.Close()
		_, second, _ := strings.Cut(s.releaseAndStop(held), "msg=second")
		s.equal("the line", second, " request_id=abc user=nobody cart=map[tea:1] app.n=2\n")
	})
}

func TestStuckAccessLogHoldsUpNeitherRequestsNorOtherLines(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		held, access := newHeldLog()
		s.use(server.AccessLog(access))
		s.handle("/fail", httpFail(errors.New("broken")))
		c := s.dial("")
		for range 3 {
			c.send(httpHead("GET /hello")).want(http.StatusOK, "hello")
		}
		c.send(httpHead("GET /fail")).reply()
		c.Close()
		s.AwaitLog("handler failed")
		s.equal("access lines after the stop", strings.Count(s.releaseAndStop(held), "msg=request"), 4)
	})
}

func TestFailedStartWritesItsLines(t *testing.T) {
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		held, log := newHeldLog()
		close(held.released)
		srv := server.New(server.Config{Workers: 1, Driver: reactor.Driver(r.Driver), Logger: log, OnStart: func(t *scheduler.Task, _ *cluster.Worker) error {
			t.Loop().Logger().Error("there is no database")
			return io.EOF
		}})
		srv.HTTP("127.0.0.1:0", server.NewMux())
		if err := srv.Start(context.Background()); !errors.Is(err, io.EOF) || !strings.Contains(held.String(), "no database") {
			r.Errorf("got %v, and the log %q", err, held.String())
		}
	})
}

func TestStuckLogHoldsUpNoHandshakeThatFindsABadCertificate(t *testing.T) {
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		held, log := newHeldLog()
		pair := saveCertificate(r, r.TempDir(), "first")
		cfg, err := server.TLSFromFiles(log, pair)
		r.Must(errors.Join(err, os.Remove(pair.KeyFile)))
		time.Sleep(time.Second)
		_, err = cfg.GetCertificate(nil)
		r.Must(err)
		close(held.released)
		time.Sleep(time.Second)
	})
}

func TestWrappedBuiltInHandlerCanBeTheDefault(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	stderr, before, writer, flags := os.Stderr, slog.Default(), log.Writer(), log.Flags()
	os.Stderr = out
	slog.SetDefault(slog.New(server.NewLogHandler(before.Handler())))
	os.Stderr = stderr
	slog.InfoContext(identifiedContext(t), "through slog")
	log.Print("through log")
	slog.SetDefault(before)
	log.SetOutput(writer)
	log.SetFlags(flags)
	logged, err := os.ReadFile(out.Name())
	if !regexp.MustCompile(`msg="through slog" request_id=.*\n.*msg="through log"\n`).Match(logged) {
		t.Errorf("got %q, %v", logged, err)
	}
}
