// Package dashboard is the admin endpoint's page. It is embedded in the binary and loads nothing from elsewhere.
//
// The page polls debug/vitals, beside itself, for a metrics.Snapshot, and does all of its own arithmetic.
// Its scripts are plain modules with no build step: assets/main.js is the place to start reading.
package dashboard

import (
	"embed"
	"net/http"
	"path"
)

//go:embed assets
var assets embed.FS

// policy also requires trusted types, and allows none, so that the browser refuses to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes does not ask package mime, whose answers vary with the system. A module of the wrong type does not run.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves the page at "/" and its files under "/assets/". All of the page's
// URLs are relative, so it also works behind a prefix that is stripped.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "assets/index.html") })
	mux.HandleFunc("GET /assets/{name}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "assets/"+r.PathValue("name")) })
	return mux
}

func serve(w http.ResponseWriter, r *http.Request, name string) {
	content, err := assets.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-cache") // or a page could mix the modules of two releases
	_, _ = w.Write(content)                 // a client that left needs no answer
}
