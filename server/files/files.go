// Package files serves a folder or an [fs.FS] from loop handlers.
//
//	static, err := files.New(files.Config{Dir: "public"})
//	mux.Handle("GET /static/", static.Serve)
//
// It answers ranges and conditional requests, and sends a precompressed sibling such as app.js.br
// to a client that accepts it. No path or link leaves the root, and folders are never listed.
// The disk is never read on a loop, and a change there is served within a second.
package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"strings"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/internal/exchange"
)

// Config says what to serve. It needs either Dir or FS.
type Config struct {
	_ setting.Growable

	// Dir is the root folder. It may be a link that is later pointed elsewhere.
	Dir string
	// FS is the root as a file system, such as an [embed.FS]. It is called from many goroutines, and may block.
	FS fs.FS
	// Index is the file that stands for its folder. The default is "index.html".
	Index string
	// Fallback is the page of a single-page app, such as "index.html". It is sent for a path that has no file,
	// if that path has no extension or the request accepts text/html. So a missing script still gets 404.
	Fallback string
	// Dotfiles serves names that begin with a dot. Otherwise they get 404, except for ".well-known".
	Dotfiles bool
}

// Handler is a [server.Handler] for the files under one root. Any number of workers and routes may share it.
type Handler struct {
	cfg    Config
	caches *cluster.Local[cache]
}

var (
	errNotFound         = server.Error(http.StatusNotFound, "")
	errForbidden        = server.Error(http.StatusForbidden, "")
	errMethodNotAllowed = server.Error(http.StatusMethodNotAllowed, "")
)

// New returns a handler, or what is wrong with cfg. It blocks to check that the root and the fallback exist.
func New(cfg Config) (*Handler, error) {
	cfg.Index, cfg.Fallback = cmp.Or(cfg.Index, "index.html"), strings.TrimPrefix(cfg.Fallback, "/")
	root, err := cfg.root()
	if err == nil {
		err = cfg.check(root)
	}
	if err != nil {
		return nil, fmt.Errorf("files: %w", err)
	}
	return &Handler{cfg, cluster.NewLocal(func(w *cluster.Worker) cache { return newCache(w.Loop().Loop, root) })}, nil
}

func (cfg Config) root() (root, error) {
	switch {
	case (cfg.Dir == "") == (cfg.FS == nil):
		return nil, errors.New("set either Dir or FS")
	case cfg.FS != nil:
		_, err := fs.Stat(cfg.FS, ".")
		return fsRoot{cfg.FS}, err
	}
	dir, err := filepath.Abs(cfg.Dir)
	if err != nil {
		return nil, err
	}
	return dirRoot(dir), dirRoot(dir).check()
}

func (cfg Config) check(root root) error {
	if !isPlainSegment(cfg.Index) {
		return fmt.Errorf("the Index, %q, is not a file's name", cfg.Index)
	}
	if cfg.Fallback == "" {
		return nil
	}
	file, _, err := root.open(cfg.Fallback)
	if err != nil {
		return fmt.Errorf("the Fallback, %q: %w", cfg.Fallback, err)
	}
	return file.Close()
}

// Serve answers a GET or HEAD with the file that the path names. Under a pattern that ends in a slash or in
// "{name...}", that is the part of the path which this end matched. Otherwise it is the whole path.
//
// It is loop-only, and awaits the disk and the client. Cancellation ends a download, but waits for a call on the disk.
func (h *Handler) Serve(w *server.Response, r *server.Request) error {
	state, err := (*exchange.Handle)(r).InOwnTask()
	if err != nil {
		return err
	}
	if string(state.Method) != http.MethodGet && !state.IsHead() {
		w.Header().Set("Allow", "GET, HEAD")
		return errMethodNotAllowed
	}
	name, ok := unescape(state.Remainder())
	if !ok && h.cfg.Fallback != "" && wantsPage(w, r, name) { // an app's route may have an escaped slash
		return h.replyTo(state).findAndSend(h.cfg.Fallback)
	}
	if !ok {
		return errNotFound
	}
	isFolder := name == "" || strings.HasSuffix(name, "/")
	if name != "" && !h.allows(strings.TrimSuffix(name, "/")) {
		return errNotFound
	}
	x, file := h.replyTo(state), name
	if isFolder {
		file += h.cfg.Index
	}
	found, err := x.find(file)
	if !isFolder && errors.Is(err, errIsFolder) {
		_, err = x.find(name + "/" + h.cfg.Index)
		if err == nil {
			return redirectToFolder(w, r)
		}
	}
	if h.cfg.Fallback != "" && errors.Is(err, fs.ErrNotExist) && wantsPage(w, r, name) {
		found, err = x.find(h.cfg.Fallback)
	}
	if err != nil {
		return asStatus(err)
	}
	return x.send(found)
}

// ServeFile is [Handler.Serve] for one file, whatever the request's path and method, and with no index or
// fallback. name has slashes, and is relative to the root. It may come from a client, as the same rules confine it.
func (h *Handler) ServeFile(_ *server.Response, r *server.Request, name string) error {
	state, err := (*exchange.Handle)(r).InOwnTask()
	if err != nil {
		return err
	}
	name = strings.TrimPrefix(name, "/")
	if !h.allows(name) {
		return errNotFound
	}
	return h.replyTo(state).findAndSend(name)
}

func (h *Handler) replyTo(r *exchange.Request) reply {
	return reply{r, h.caches.Get(r.Service.Worker)}
}

// redirectToFolder adds the slash that the index's relative links need. The
// location is relative too, so it is right behind a proxy that strips a prefix.
func redirectToFolder(w *server.Response, r *server.Request) error {
	location := "./" + path.Base(r.EscapedPath()) + "/"
	if query := r.RawQuery(); query != "" {
		location += "?" + query
	}
	return w.Redirect(http.StatusMovedPermanently, location)
}

// wantsPage tells a route of an app, which may be "/users/j.doe", from a missing asset.
func wantsPage(w *server.Response, r *server.Request, name string) bool {
	if path.Ext(name) == "" {
		return true
	}
	w.Header().Add("Vary", "Accept")
	return strings.Contains(r.Header("Accept"), "text/html")
}

func asStatus(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errNotFound
	case errors.Is(err, fs.ErrPermission):
		return errForbidden
	}
	return err
}
