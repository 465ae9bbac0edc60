package demo

import (
	_ "embed"
	"html/template"

	"github.com/rota/rota/server"
)

//go:embed index.html
var indexHTML string

func index(routes []route) server.HandlerFunc {
	page := template.Must(template.New("index").Parse(indexHTML))
	return func(w *server.Response, _ *server.Request) error {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		return page.Execute(w, routes)
	}
}
