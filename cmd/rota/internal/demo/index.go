package demo

import (
	_ "embed"
	"html/template"
	"io"
	"net/http"

	"github.com/rota/rota/server"
)

//go:embed index.html
var indexHTML string

func index(routes []route, dashboard *Dashboard) (server.HandlerFunc, http.HandlerFunc) {
	const html = "text/html; charset=utf-8"
	page := template.Must(template.New("index").Parse(indexHTML))
	render := func(w io.Writer, host string) error {
		return page.Execute(w, struct {
			Routes    []route
			Dashboard string
		}{routes, dashboard.url(host)})
	}
	onLoop := func(w *server.Response, r *server.Request) error {
		w.Header().Set("Content-Type", html)
		return render(w, r.Host())
	}
	return onLoop, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", html)
		_ = render(w, r.Host) // only the client can make it fail
	}
}
