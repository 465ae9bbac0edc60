package files_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/files"
	"github.com/rota/rota/server/servertest"
)

func TestFilesBehindMiddlewareThatChangesThePath(t *testing.T) {
	folder, err := files.New(files.Config{FS: fstest.MapFS{"a/b.txt": {Data: []byte("found")}}})
	if err != nil {
		t.Fatal(err)
	}
	strip := server.FromHTTPMiddleware(func(next http.Handler) http.Handler { return http.StripPrefix("/static/", next) })
	for _, pattern := range []string{"/static/", "/"} {
		mux := server.NewMux()
		mux.With(strip).Handle(pattern, folder.Serve)
		site := servertest.HTTP(t, mux)
		response, err := site.Client.Get(site.URL + "/static/a/b.txt")
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK || response.ContentLength != int64(len("found")) {
			t.Errorf("under %s: got %s, of %d bytes", pattern, response.Status, response.ContentLength)
		}
	}
}

func TestOddNamesAreServed(t *testing.T) {
	contents := map[string]string{}
	for _, name := range []string{"a b.txt", "résumé/日本語.txt", "100%.txt", "%2e%2e", "a+b&c=d#e;f", "v1..2", "[id]/(x)@2x~.js", ".well-known/acme-challenge/x"} {
		contents[name] = "is " + name
	}
	contents["empty"] = ""
	dir := folder(t, contents)
	rig.Each(t, func(r *rig.Rig) {
		s := start(r, files.Config{Dir: dir})
		for _, proto := range protocols {
			s.speak(proto)
			for name, content := range contents {
				s.want((&url.URL{Path: "/files/" + name}).EscapedPath(), 200, content)
			}
		}
	})
}

func TestNoPathOrLinkLeavesTheRoot(t *testing.T) {
	dir := folder(t, map[string]string{
		"secret": "outside", "public-old/x": "outside",
		"public/a/file": "inside", "public/.env": "hidden", "public/a/.git/config": "hidden", "public/.well-known/.x": "hidden",
		"public/near": "-> a/file", "public/a/back": "-> ../near", "public/folder": "-> a",
		"public/up": "-> ../secret", "public/parent": "-> ..", "public/absolute": "-> $DIR/secret", "public/twin": "-> $DIR/public-old",
		"public/circle": "-> circle", "public/broken": "-> nothing", "public/a/file.gz": "-> ../../secret", "public/b/index.html": "-> ../../secret",
		"public/..2024/key": "inside", "public/..data": "-> ..2024", "public/key": "-> ..data/key", // as Kubernetes mounts a ConfigMap
	})
	public := filepath.Join(dir, "public")
	for _, cfg := range []files.Config{{Dir: public}, {FS: os.DirFS(public)}} {
		s := start(rig.WithLogs(t), cfg, func(mux *server.Mux, static *files.Handler) {
			mux.Handle("/named", func(w *server.Response, r *server.Request) error {
				return static.ServeFile(w, r, r.Query().Get("name"))
			})
		})
		for _, name := range []string{"a/file", "near", "a/back", "folder/file", "key"} {
			s.want("/files/"+name, 200, "inside", "Accept-Encoding: gzip")
			s.want("/named?name="+name, 200, "inside")
		}
		for _, name := range []string{
			"up", "parent/secret", "absolute", "twin/x", "circle", "broken", "b/", "b", "a/", "a/file/", "a/file/x", "a%00", `..%5Csecret`,
			".env", "%2eenv", "a/.git/config", ".well-known/.x", strings.Repeat("n", 300), strings.Repeat("a/", 3000) + "x",
		} {
			s.want("/files/"+name, 404, "")
			s.want("/named?name="+name, 404, "")
		}
		for _, name := range []string{"../secret", "a/../../secret", filepath.Join(dir, "secret"), "", "."} {
			s.want("/named?name="+url.QueryEscape(name), 404, "")
		}
		for _, name := range []string{"%2e%2e/secret", "..%2fsecret", "a%2Ffile"} {
			if got := s.ask("GET", "/files/"+name); got.status != 400 && got.status != 404 {
				t.Errorf("%s: got %d %q", name, got.status, got.body)
			}
		}
		s.equal("log", strings.Contains(s.Logged(), "ERROR"), false)
	}
	s := start(rig.WithLogs(t), files.Config{Dir: public, Dotfiles: true})
	s.want("/files/.env", 200, "hidden")
	s.want("/files/up", 404, "")
}

func TestLinkMayTakeAnyWayToAFileInside(t *testing.T) {
	dir := folder(t, map[string]string{
		"v1/file": "inside", "v1/absolute": "-> $DIR/v1/file", "v1/around": "-> ../v1/file", "v1/by-current": "-> $DIR/current/file", "current": "-> v1",
	})
	s := start(rig.WithLogs(t), files.Config{Dir: filepath.Join(dir, "current")})
	for _, name := range []string{"absolute", "around", "by-current"} {
		s.want("/files/"+name, 200, "inside")
	}
}

func TestIndexAndFallback(t *testing.T) {
	s := start(rig.WithLogs(t), files.Config{Fallback: "index.html", FS: fstest.MapFS{
		"index.html": {Data: []byte("app")}, "a b/index.html": {Data: []byte("docs")}, "assets/x.js": {},
	}})
	s.equal("Cache-Control", s.want("/files/", 200, "app").Get("Cache-Control"), "no-cache")
	s.equal("an asset's", s.want("/files/assets/x.js", 200, "").Get("Cache-Control"), "")
	s.want("/files/a%20b/", 200, "docs")
	s.want("/files/a%20b/index.html", 200, "docs")
	s.equal("Location", s.want("/files/a%20b?q=1", 301, "").Get("Location"), "./a%20b/?q=1")
	for _, route := range []string{"users/7", "users/7/", "assets", "assets/", "projects/group%2Frepo", "from/https%3A%2F%2Fa%2Fb"} {
		s.want("/files/"+route, 200, "app")
	}
	s.want("/files/assets%2Fx.js", 404, "", "Accept: */*")
	s.want("/files/assets%2Fx.js", 200, "app", "Accept: text/html")
	s.equal("Vary", s.want("/files/users/j.doe", 200, "app", "Accept: text/html,*/*").Get("Vary"), "Accept")
	s.want("/files/assets/old.js", 404, "", "Accept: */*")
	s.want("/files/.git/config", 404, "", "Accept: text/html")
	got := s.ask("POST", "/files/")
	s.equal("POST", []any{got.status, got.header.Get("Allow")}, []any{405, "GET, HEAD"})
}

func TestNameIsWhatTheEndOfThePatternMatched(t *testing.T) {
	s := start(rig.WithLogs(t), files.Config{FS: fstest.MapFS{"robots.txt": {Data: []byte("x")}, "index.html": {Data: []byte("home")}}},
		func(mux *server.Mux, static *files.Handler) {
			mux.Handle("GET /robots.txt", static.Serve)
			mux.Handle("GET /{$}", static.Serve)
			mux.Group("/sites/{site}").Handle("GET /static/{rest...}", static.Serve)
		})
	s.want("/robots.txt", 200, "x")
	s.want("/", 200, "home")
	s.want("/sites/a/static/robots.txt", 200, "x")
	s.want("/sites/a/static/", 200, "home")
}

func TestTypeComesFromTheNameAndNoSniffMakesAPage(t *testing.T) {
	page := &fstest.MapFile{Data: []byte("<html><script>")}
	s := start(rig.WithLogs(t), files.Config{FS: fstest.MapFS{
		"a.HTML": page, "upload": page, "a.css": page, "a.woff2": page, "picture": {Data: []byte("GIF89a")},
	}})
	for name, want := range map[string]string{
		"a.HTML": "text/html; charset=utf-8", "upload": "text/plain; charset=utf-8", "a.css": "text/css; charset=utf-8", "a.woff2": "font/woff2", "picture": "image/gif",
	} {
		s.equal(name, s.ask("GET", "/files/"+name).header.Get("Content-Type"), want)
	}
}

func TestFieldsThatTheHandlerSetAreKept(t *testing.T) {
	s := start(rig.WithLogs(t), files.Config{FS: fstest.MapFS{"small.html": {}, "large.html": {Data: make([]byte, 1<<20)}}},
		func(mux *server.Mux, static *files.Handler) {
			mux.Handle("/own/", func(w *server.Response, r *server.Request) error {
				w.Header().Set("Content-Type", "text/x-own")
				w.Header().Set("Cache-Control", "max-age=60")
				return static.Serve(w, r)
			})
		})
	for _, name := range []string{"small.html", "large.html"} {
		header := s.ask("GET", "/own/"+name).header
		s.equal(name, [][]string{header["Content-Type"], header["Cache-Control"]}, "[[text/x-own] [max-age=60]]")
	}
}

func TestPrecompressedSiblings(t *testing.T) {
	built := time.Date(2020, 1, 1, 0, 0, 0, 5e8, time.UTC)
	for _, padding := range []string{"", noise(300 << 10)} {
		file := func(text string, at time.Time) *fstest.MapFile {
			return &fstest.MapFile{Data: []byte(text + padding), ModTime: at}
		}
		s := start(rig.WithLogs(t), files.Config{FS: fstest.MapFS{
			"a.js": file("", built), "a.js.gz": file("gzip", built), "a.js.br": file("br", built.Truncate(time.Second)), "a.js.zst": file("zstd", built),
			"edited.js": file("", built.Add(time.Minute)), "edited.js.gz": file("gzip", built),
		}})
		codingOf := map[string]string{}
		for accepted, want := range map[string]string{
			"": "", "deflate": "", "GZIP": "gzip", "gzip, deflate, br, zstd": "br", "gzip, zstd": "zstd", "br;q=0.5, gzip": "gzip",
			"*": "br", "br; q=0, *": "zstd", "gzip;q=0": "", "gzip;q=0.1, identity": "",
		} {
			field := "Accept-Encoding: " + accepted
			header := s.want("/files/a.js", 200, want+padding, field)
			s.equal(accepted, []any{header.Get("Content-Encoding"), header["Vary"], header.Get("Content-Type"), header.Get("Content-Length")},
				[]any{want, "[Accept-Encoding]", "text/javascript; charset=utf-8", len(want + padding)})
			s.equal("Vary of a 304", s.want("/files/a.js", 304, "", field, "If-None-Match: "+header.Get("ETag")).Get("Vary"), "Accept-Encoding")
			codingOf[header.Get("ETag")] = want
		}
		s.equal("different ETags", len(codingOf), 4)
		s.equal("a range's coding", s.want("/files/a.js", 206, "zi", "Accept-Encoding: gzip", "Range: bytes=1-2").Get("Content-Encoding"), "gzip")
		s.equal("an error's", s.want("/files/a.js", 416, "", "Accept-Encoding: gzip", "Range: bytes=9999999-").Get("Content-Encoding"), "")
		s.want("/files/a.js", 200, "gzip"+padding, "Accept-Encoding: gzip", "Range: bytes=0-0,2-2")
		s.want("/files/edited.js", 200, padding, "Accept-Encoding: gzip")
	}
}

func TestFilesPassThroughNetHTTPMiddleware(t *testing.T) {
	contents := map[string]string{"small": noise(4 << 10), "large": noise(1 << 20)}
	hideWriter := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(struct{ http.ResponseWriter }{w}, r) })
	}
	s := start(rig.WithLogs(t), files.Config{Dir: folder(t, contents)}, func(mux *server.Mux, static *files.Handler) {
		mux.Use(server.FromHTTPMiddleware(hideWriter))
		mux.Handle("/stripped/", server.FromHTTPMiddleware(func(next http.Handler) http.Handler { return http.StripPrefix("/stripped", next) })(static.Serve))
	})
	for _, proto := range protocols {
		s.speak(proto)
		for name, content := range contents {
			etag := s.want("/files/"+name, 200, content).Get("ETag")
			s.want("/files/"+name, 304, "", "If-None-Match: "+etag)
			s.want("/files/"+name, 206, content[5:], "Range: bytes=5-")
			s.want("/stripped/"+name, 200, content)
			s.equal("length", s.ask("HEAD", "/files/"+name).header.Get("Content-Length"), len(content))
		}
	}
}

func TestFileThatShrinksWhileItIsSentGivesACutReply(t *testing.T) {
	for _, proto := range protocols {
		r, dir := rig.WithLogs(t), folder(t, map[string]string{"file": ""})
		r.Must(os.Truncate(filepath.Join(dir, "file"), 256<<20))
		s := start(r, files.Config{Dir: dir})
		s.speak(proto)
		response, err := s.client.Do(newRequest("GET", "/files/file"))
		r.Must(err)
		r.Must(os.Truncate(filepath.Join(dir, "file"), 1<<20))
		if n, err := io.Copy(io.Discard, response.Body); err == nil {
			t.Errorf("%s: %d bytes look whole", proto, n)
		}
		response.Body.Close()
	}
}

func TestArchiveWhoseFilesCannotSeek(t *testing.T) {
	var packed bytes.Buffer
	r, large := rig.WithLogs(t), noise(400<<10)
	archive := zip.NewWriter(&packed)
	file, err := archive.Create("large")
	r.Must(err)
	_, err = io.WriteString(file, large)
	r.Must(err)
	r.Must(archive.Close())
	root, err := zip.NewReader(bytes.NewReader(packed.Bytes()), int64(packed.Len()))
	r.Must(err)
	s := start(r, files.Config{FS: root})
	s.equal("Accept-Ranges", s.want("/files/large", 200, large, "Range: bytes=5-9").Get("Accept-Ranges"), "")
}

func TestBadConfigIsExplained(t *testing.T) {
	dir := folder(t, map[string]string{"file": ""})
	for want, cfg := range map[string]files.Config{
		"either Dir or FS": {}, "set either": {Dir: dir, FS: fstest.MapFS{}}, "absent": {Dir: filepath.Join(dir, "absent")},
		"not a directory": {Dir: filepath.Join(dir, "file")}, "Index": {Dir: dir, Index: "../x"}, "Fallback": {Dir: dir, Fallback: "app.html"},
	} {
		if _, err := files.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMiddlewareThatEncodesIsGivenThePlainFile(t *testing.T) {
	dir := folder(t, map[string]string{"a.txt": "plain", "a.txt.gz": "gzip", "a.txt.br": "br"})
	hidesHeader := func(next http.Handler) http.Handler { return http.TimeoutHandler(next, rig.Patience, "") }
	rig.Each(t, func(r *rig.Rig) {
		s := start(r, files.Config{Dir: dir}, func(mux *server.Mux, static *files.Handler) {
			mux.Use(server.FromHTTPMiddleware(origin.GzipAll))
			mux.With(server.FromHTTPMiddleware(hidesHeader)).Handle("/buffered/", static.Serve)
		})
		for _, path := range []string{"/files/a.txt", "/buffered/a.txt"} {
			got := s.ask("GET", path, "Accept-Encoding: gzip, br")
			s.equal(path+": encoding", got.header["Content-Encoding"], "[gzip]")
			decoder, err := gzip.NewReader(strings.NewReader(got.body))
			r.Must(err)
			body, err := io.ReadAll(decoder)
			r.Must(err)
			s.equal(path+": body", string(body), "plain")
		}
	})
}
