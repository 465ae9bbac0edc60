package setting_test

import (
	"context"
	"log/slog"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

// leftOut says why FromEnvironment does not fill a field.
var leftOut = map[string]string{
	"Logger": "code", "OnStart": "code", "OnStop": "code", "OnEvent": "code",
	"NeverShed": "it names routes", "ShedFirst": "it names routes", "ShedLast": "it names routes",
	"Debug":         "every loop reads ROTA_DEBUG, with or without a server",
	"ControlSocket": "ROTA_CONTROL is for the main server alone",
}

func TestEveryPlainSettingHasAVariable(t *testing.T) {
	checkFields[server.Config](t)
	checkFields[cluster.Config](t)
}

// checkFields sets the variable that is named after each field, and expects that field to be filled.
func checkFields[Config any](t *testing.T) {
	wordStart := regexp.MustCompile(`([a-z])([A-Z])`)
	var walk func(of reflect.Type, prefix string, path []int)
	walk = func(of reflect.Type, prefix string, path []int) {
		for field := range of.Fields() {
			name := prefix + strings.ToUpper(wordStart.ReplaceAllString(field.Name, "${1}_$2"))
			index := slices.Concat(path, field.Index)
			switch {
			case !field.IsExported() || leftOut[field.Name] != "":
			case field.Name == "Supervision" || field.Name == "Loop":
				walk(field.Type, prefix, index)
			case field.Type.Kind() == reflect.Struct:
				walk(field.Type, name+"_", index)
			default:
				t.Run(name, func(t *testing.T) {
					t.Setenv(name, sample(field.Type))
					var cfg Config
					if err := setting.FromEnvironment(&cfg).Err(); err != nil || reflect.ValueOf(cfg).FieldByIndex(index).IsZero() {
						t.Errorf("%T's %s was not set (%v): add it to variables, or to leftOut", cfg, field.Name, err)
					}
				})
			}
		}
	}
	walk(reflect.TypeFor[Config](), "ROTA_", nil)
}

func sample(of reflect.Type) string {
	if of.Kind() == reflect.Bool {
		return "on"
	}
	return "2m" // a time, a size and a count
}

func TestCodeWinsOverTheEnvironment(t *testing.T) {
	t.Setenv("ROTA_WORKERS", "nonsense")
	t.Setenv("ROTA_WATERMARKS_HIGH", "1m")
	t.Setenv("ROTA_WATERMARKS_LOW", "1k")
	t.Setenv("ROTA_STALL_THRESHOLD", "off")
	t.Setenv("ROTA_TRUSTED_PROXIES", "10.0.0.0/8, ::1,")
	cfg := server.Config{Workers: 2, Watermarks: backpressure.Watermarks{High: 4096}}
	env := setting.FromEnvironment(&cfg)
	want := server.Config{
		Workers: 2, Watermarks: backpressure.Watermarks{High: 4096, Low: 1024},
		StallThreshold: reactor.NoStallReports, TrustedProxies: []string{"10.0.0.0/8", "::1"},
	}
	if !reflect.DeepEqual(cfg, want) || env.Err() != nil || !slices.Equal(env.Overridden, []string{"ROTA_WORKERS", "ROTA_WATERMARKS_HIGH"}) {
		t.Errorf("got %+v and %+v", cfg, env)
	}
}

func newServer(cfg server.Config) *server.Server {
	cfg.Logger = slog.New(slog.DiscardHandler)
	srv := server.New(cfg)
	srv.HTTP(servertest.AnyPort, server.FromHTTP(http.NotFoundHandler()))
	return srv
}

// startError returns the text of the error with which a server fails to start.
func startError(t *testing.T, cfg server.Config) string {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	srv := newServer(cfg)
	err := srv.Start(ctx)
	if err == nil {
		stop()
		t.Fatalf("it started, and stopped with %v", srv.Wait())
	}
	return err.Error()
}

func TestBadValueFailsTheStartAndIsNamed(t *testing.T) {
	for _, entries := range []string{
		"ROTA_WORKERS=-1", "ROTA_WORKERS=5000", "ROTA_MODE=fork", "ROTA_POLICY=random", "ROTA_DRIVER=pigeon",
		"ROTA_CLEARTEXT_HTTP2=maybe", "ROTA_TRUSTED_PROXIES=10.0.0.0/33", "ROTA_MEMORY_BUDGET=512",
		"ROTA_WATERMARKS_LOW=1MiB", "ROTA_WATERMARKS_LOW=2k ROTA_WATERMARKS_HIGH=1k", "ROTA_WATERMARKS_MAX=1k",
		"ROTA_HTTP2_STREAM_WINDOW=1k", "ROTA_HTTP2_MAX_STREAM_WINDOW=1k", "ROTA_HTTP2_STREAM_WINDOW=3GiB",
		"ROTA_HTTP2_STREAM_WINDOW=2m ROTA_HTTP2_MAX_STREAM_WINDOW=1m", "ROTA_IDLE_TIMEOUT=soon ROTA_HANG_TIMEOUT=-1s",
	} {
		t.Run(entries, func(t *testing.T) {
			var names []string
			for entry := range strings.FieldsSeq(entries) {
				name, value, _ := strings.Cut(entry, "=")
				t.Setenv(name, value)
				names = append(names, name)
			}
			got := startError(t, server.Config{})
			t.Log(got)
			for _, name := range names {
				if strings.Count(got, name) != 1 {
					t.Errorf("the error does not name %s once", name)
				}
			}
		})
	}
}

func TestMistakeInCodeBlamesNoVariable(t *testing.T) {
	t.Setenv("ROTA_WORKERS", "1")
	t.Setenv("ROTA_POLICY", "kernel")
	if got := startError(t, server.Config{Policy: "random"}); strings.Contains(got, "ROTA_") {
		t.Error(got)
	}
}

func TestListenAndServeAndClusterReadTheEnvironment(t *testing.T) {
	t.Setenv("ROTA_DRAIN_TIMEOUT", "soon")
	// Should the variable be ignored, the bad address still ends the call.
	for _, err := range []error{server.ListenAndServe("127.0.0.1:99999", nil), cluster.New(cluster.Config{}).Start(t.Context())} {
		if err == nil || !strings.Contains(err.Error(), `ROTA_DRAIN_TIMEOUT is "soon"`) {
			t.Errorf("got %v", err)
		}
	}
}

func TestMemoryBudgetComesFromCodeOrElseTheEnvironment(t *testing.T) {
	expect := func(inCode, want int64) {
		t.Helper()
		if err := backpressure.SetMemoryBudget(inCode); err != nil {
			t.Fatal(err)
		}
		servertest.Start(t, newServer(server.Config{Mode: cluster.WorkerMode, Workers: 1}))
		if _, got := backpressure.MemoryUse(); got != want {
			t.Errorf("the budget is %d, want %d", got, want)
		}
	}
	t.Setenv("ROTA_MEMORY_BUDGET", "64MiB")
	expect(32<<20, 32<<20)
	expect(0, 64<<20)
}

func TestServertestTakesLimitsButNotTheDrainDelay(t *testing.T) {
	t.Setenv("ROTA_MAX_REQUEST_LINE", "1KiB")
	t.Setenv("ROTA_DRAIN_DELAY", time.Hour.String())
	site := servertest.HTTP(t, server.FromHTTP(http.NotFoundHandler()))
	response, err := site.Client.Get(site.URL + "/" + strings.Repeat("a", 2000))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusRequestURITooLong {
		t.Errorf("got %s", response.Status)
	}
}
