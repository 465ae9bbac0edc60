package servertest_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// userTest stands in for a user's test, whose failures and output are under test here.
type userTest struct {
	testing.TB
	cleanups []func()
	failures string
	output   strings.Builder
}

func (u *userTest) Cleanup(fn func()) { u.cleanups = append(u.cleanups, fn) }
func (u *userTest) Output() io.Writer { return &u.output }

func (u *userTest) Errorf(format string, args ...any) { u.failures += fmt.Sprintf(format, args...) }

func (u *userTest) Fatalf(format string, args ...any) {
	u.Errorf(format, args...)
	runtime.Goexit()
}

func runUserTest(t *testing.T, test func(testing.TB)) *userTest {
	u := &userTest{TB: t}
	var running sync.WaitGroup
	running.Go(func() { test(u) })
	running.Wait()
	for _, cleanup := range slices.Backward(u.cleanups) {
		cleanup()
	}
	return u
}

func fetch(t testing.TB, site *servertest.Site) string {
	response, err := site.Client.Get(site.URL)
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer response.Body.Close()
	var body strings.Builder
	if _, err := io.Copy(&body, response.Body); err != nil {
		t.Fatalf("%v", err)
	}
	return body.String()
}

func TestASiteLastsAsLongAsItsTest(t *testing.T) {
	tellProtocol := server.HandlerFunc(func(w *server.Response, r *server.Request) error {
		return w.Text(http.StatusOK, fmt.Sprint(r.Proto(), " TLS=", r.TLS() != nil))
	})
	for want, start := range map[string]func(testing.TB, server.Handler) *servertest.Site{
		"HTTP/1.1 TLS=false": servertest.HTTP,
		"HTTP/2.0 TLS=true":  servertest.HTTPS,
	} {
		var site *servertest.Site
		var got string
		u := runUserTest(t, func(t testing.TB) {
			site = start(t, tellProtocol)
			got = fetch(t, site)
		})
		if got != want || u.failures != "" {
			t.Fatalf("got %q and the failures %q; want %q and none", got, u.failures, want)
		}
		_, address, _ := strings.Cut(site.URL, "://")
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			t.Errorf("%s still answers", site.URL)
		}
	}
}

func TestAResponseLeftOpenDoesNotHoldTheStopUp(t *testing.T) {
	endless := server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	for _, start := range []func(testing.TB, server.Handler) *servertest.Site{servertest.HTTP, servertest.HTTPS} {
		u := runUserTest(t, func(user testing.TB) {
			site := start(user, endless)
			response, err := site.Client.Get(site.URL)
			if err != nil {
				user.Fatalf("%v", err)
			}
			t.Cleanup(func() { response.Body.Close() }) // only after the user's test
		})
		if u.failures != "" {
			t.Errorf("the failures are %q", u.failures)
		}
	}
}

func TestTCPServesAHandler(t *testing.T) {
	address := servertest.TCP(t, server.TCPHandler[struct{}]{Open: func(c *server.Conn[struct{}]) error {
		_, err := c.Write([]byte("welcome"))
		return err
	}})
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if got, err := io.ReadAll(conn); err != nil || string(got) != "welcome" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheServerLogsToTheTest(t *testing.T) {
	u := runUserTest(t, func(t testing.TB) {
		fetch(t, servertest.HTTP(t, server.HandlerFunc(func(*server.Response, *server.Request) error {
			return errors.New("the database is down")
		})))
	})
	if got := u.output.String(); !strings.Contains(got, "the database is down") {
		t.Errorf("the output is %q", got)
	}
}

func TestAFailedStartEndsTheTest(t *testing.T) {
	u := runUserTest(t, func(t testing.TB) {
		servertest.HTTP(t, nil)
		t.Errorf("the test went on")
	})
	if !strings.HasSuffix(u.failures, "has no handler") {
		t.Errorf("the failures are %q", u.failures)
	}
}

func TestAConnectionThatIsCutOffFailsTheTest(t *testing.T) {
	u := runUserTest(t, func(user testing.TB) {
		srv := server.New(server.Config{DrainTimeout: time.Millisecond})
		ln := srv.NetListener(servertest.AnyPort)
		servertest.Start(user, srv)
		client, err := net.Dial("tcp", ln.Addr().String())
		if err == nil {
			t.Cleanup(func() { client.Close() })
			_, err = ln.Accept()
		}
		if err != nil {
			user.Fatalf("%v", err)
		}
	})
	if !strings.Contains(u.failures, "1 connections were aborted") {
		t.Errorf("the failures are %q", u.failures)
	}
}

func TestServerInProcessModeIsRefusedBeforeItRunsTheTestsAgain(t *testing.T) {
	t.Setenv("ROTA_MODE", "process")
	u := runUserTest(t, func(t testing.TB) { servertest.Start(t, server.New(server.Config{})) })
	if !strings.Contains(u.failures, "cluster.WorkerMode") {
		t.Errorf("got %q", u.failures)
	}
}
