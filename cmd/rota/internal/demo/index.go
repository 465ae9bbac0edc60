package demo

import (
	_ "embed"
	"html/template"
	"net/http"

	"github.com/rota/rota/server"
)

//go:embed index.html
var indexHTML string

func index(routes []route) (server.HandlerFunc, http.HandlerFunc) {
	const html = "text/html; charset=utf-8"
	page := template.Must(template.New("index").Parse(indexHTML))
	onLoop := func(w *server.Response, _ *server.Request) error {
		w.Header().Set("Content-Type", html)
		return page.Execute(w, routes)
	}
	return onLoop, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", html)
		_ = page.Execute(w, routes) // only the client can make it fail
	}
}
