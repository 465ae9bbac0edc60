package interop_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"

	"github.com/rota/rota/server"
)

// gin routes on URL.Path, and chi on URL.RawPath.
func TestNoSpellingOfAPathTakesGinOrChiPastAPrefixsMiddleware(t *testing.T) {
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	engine, router := gin.New(), chi.NewRouter()
	engine.GET("/admin/*rest", gin.WrapF(say("secret")))
	engine.GET("/public/*rest", gin.WrapF(say("public")))
	router.Get("/admin/*", say("secret"))
	router.Get("/public/*", say("public"))
	deny := func(server.HandlerFunc) server.HandlerFunc {
		return func(*server.Response, *server.Request) error { return server.Error(http.StatusUnauthorized, "") }
	}
	onEach(t, allWires, func(v *visit) {
		for _, app := range []http.Handler{engine, router} {
			mux := server.NewMux()
			mux.With(deny).Mount("/admin/", app)
			mux.Mount("/", app)
			mux.Mount("/public/", app)
			v.serveOnLoop(mux)
			for target, status := range map[string]int{
				"/%70ublic/x": 200, "/%70ublic/a%2Fb": 200, "/public/a%2Fb": 200, "/public/a%2Fb|": 200, "/%61dmin/x": 401, "/admin%2Fx": 400, "/admin%2Fx|": 400, "/admin%2F..%2Fx": 400,
			} {
				request := v.request(http.MethodGet, "/", nil)
				request.URL.Opaque = target
				equal(v, target, v.send(request).StatusCode, status)
			}
		}
	})
}
