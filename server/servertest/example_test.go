package servertest_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

// An Example function has no *testing.T, so the package's example is this test.
func TestHello(t *testing.T) {
	mux := server.NewMux()
	mux.Handle("GET /hello", func(w *server.Response, _ *server.Request) error {
		return w.Text(http.StatusOK, "hello")
	})

	site := servertest.HTTP(t, mux)
	response, err := site.Client.Get(site.URL + "/hello")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "hello" {
		t.Errorf("got %q, %v", body, err)
	}
}
