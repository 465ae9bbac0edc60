package files

// The usual requests, for all of a small file or to ask whether one has changed, are answered on the loop.
// The rest go to [http.ServeContent] on a goroutine, which brings ranges, every condition, and sendfile.

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/internal/exchange"
)

// reply is one request, in its own task.
type reply struct {
	request *exchange.Request
	cache   *cache
}

func (x reply) find(name string) (*asset, error) { return x.cache.get(x.request.Task, name) }

func (x reply) findAndSend(name string) error {
	found, err := x.find(name)
	if err != nil {
		return asStatus(err)
	}
	return x.send(found)
}

func (x reply) send(a *asset) error {
	r := x.request
	w, header := (*server.Response)(r.Handle()), &r.Response.Header
	if w.Committed() { // which also applies what other goroutines have set
		return exchange.ErrCommitted
	}
	v, coding := a.plain, ""
	if a.varies && r.Response.WriterEncoding == "" { // or the body would be encoded twice
		v, coding = a.choose(r.Transport.HeaderList("Accept-Encoding"))
		header.Add("Vary", "Accept-Encoding")
	}
	// A browser would otherwise guess how long to keep a page, and go on asking for an old release's assets.
	if strings.HasPrefix(a.contentType, "text/html") && header.Get("Cache-Control") == "" {
		header.Add("Cache-Control", "no-cache")
	}
	if len(header.List) > 0 {
		header.Del("ETag")
		header.Del("Last-Modified")
		header.Del("Accept-Ranges")
	}
	status := x.usualStatus(v)
	if status == http.StatusNotModified {
		header.Del("Content-Type")
		header.Add("ETag", v.etag)
		return w.Bytes(status, "", nil)
	}
	if status == 0 || !v.held {
		return x.serveContent(a, v, coding)
	}
	header.List = append(header.List, exchange.Field{Name: "ETag", Value: v.etag}, exchange.Field{Name: "Accept-Ranges", Value: "bytes"})
	if v.lastModified != "" {
		header.List = append(header.List, exchange.Field{Name: "Last-Modified", Value: v.lastModified})
	}
	if coding != "" {
		header.Set("Content-Encoding", coding)
	}
	if !r.Response.MayQueue(len(v.data)) {
		r.Transport.Hold(len(v.data)) // it awaits the client, and may outlast the entry
	}
	return w.Bytes(status, a.contentType, v.data)
}

// usualStatus returns 200 or 304 if the request's fields plainly ask for that, and otherwise 0.
func (x reply) usualStatus(v *version) int {
	r := x.request
	field := r.Transport.Header
	if field("Range") != "" || field("If-Match") != "" || field("If-Unmodified-Since") != "" {
		return 0
	}
	var unchanged bool
	if tag := field("If-None-Match"); tag != "" {
		unchanged = strings.TrimPrefix(tag, "W/") == v.etag
	} else if since := field("If-Modified-Since"); since != "" {
		unchanged = since == v.lastModified
	} else {
		return http.StatusOK
	}
	if unchanged && (string(r.Method) == http.MethodGet || r.IsHead()) {
		return http.StatusNotModified
	}
	return 0
}

func (x reply) serveContent(a *asset, v *version, coding string) error {
	r := x.request
	c := &content{version: v, contentType: a.contentType, coding: coding}
	if v.held {
		r.Transport.Hold(len(v.data))
		c.body = bytes.NewReader(v.data)
	} else {
		pool := tasks.FilePool(r.Loop)
		file, err := scheduler.OffloadTo(r.Task, pool, func(context.Context) (fs.File, error) { return c.open(x.cache.root) }, scheduler.Named("files: open"))
		if v != a.plain && errors.Is(err, fs.ErrNotExist) { // the sibling has gone since the cache saw it
			return x.serveContent(a, a.plain, "")
		}
		if err != nil {
			return asStatus(err)
		}
		defer func() { _ = tasks.CarryOn(context.Background(), r.Task, pool, file.Close) }() // it was only read
	}
	if err := server.FromHTTP(c)((*server.Response)(r.Handle()), (*server.Request)(r.Handle())); err != nil {
		return err
	}
	return c.err
}

// open makes c describe the very file that it returns, which may be newer than the cache's. It blocks.
func (c *content) open(root root) (fs.File, error) {
	file, info, err := root.open(c.name)
	if err != nil {
		return nil, err
	}
	seeker, seeks := file.(io.ReadSeeker)
	if stampOf(info) != c.stamp {
		c.version, err = describe(c.name, file, info)
		if err != nil {
			file.Close()
			return nil, err
		}
		if !seeks { // ServeContent cannot rewind it
			file.Close()
			file, _, err = root.open(c.name)
		}
	}
	c.body = seeker
	if !seeks {
		c.body = unseekable{file, info.Size()}
	}
	return file, err
}
