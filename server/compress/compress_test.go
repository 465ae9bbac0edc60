package compress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/files"
	"github.com/rota/rota/server/internal/deflate"
	"github.com/rota/rota/server/proxy"
	"github.com/rota/rota/server/servertest"
)

var text = prose(rand.New(rand.NewPCG(5, 6)), 1<<20)

// visit is a client that accepts one coding.
type visit struct {
	*testing.T
	*servertest.Site
	start  func(testing.TB, server.Handler) *servertest.Site
	coding string
}

func each(t *testing.T, test func(*visit)) {
	passes := server.FromHTTPMiddleware(func(next http.Handler) http.Handler { return next })
	for name, start := range map[string]func(testing.TB, server.Handler) *servertest.Site{
		"HTTP1": servertest.HTTP, "HTTP2": servertest.HTTPS,
		"wrapped": func(t testing.TB, h server.Handler) *servertest.Site { return servertest.HTTP(t, passes(h.Serve)) },
	} {
		for _, coding := range []string{"gzip", "zstd"} {
			t.Run(name+"/"+coding, func(t *testing.T) { test(&visit{T: t, start: start, coding: coding}) })
		}
	}
}

func (v *visit) serve(h server.HandlerFunc) {
	v.Site = v.start(v.T, Responses(h))
	v.Client.Timeout = rig.Patience
}

func (v *visit) must(err error) {
	v.Helper()
	if err != nil {
		v.Fatal(err)
	}
}

func (v *visit) equal(what string, got, want any) {
	v.Helper()
	if got != want {
		v.Fatalf("%s: got %.100q, want %.100q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

type reply struct{ *http.Response }

// send takes header fields as names and values in turn.
func (v *visit) send(method, path string, fields ...string) reply {
	v.Helper()
	request, err := http.NewRequest(method, v.URL+path, nil)
	v.must(err)
	request.Header.Set("Accept-Encoding", v.coding)
	for i := 0; i < len(fields); i += 2 {
		request.Header.Set(fields[i], fields[i+1])
	}
	response, err := v.Client.Do(request)
	v.must(err)
	v.Cleanup(func() { response.Body.Close() })
	return reply{response}
}

func (v *visit) decoded(r reply, coding string) io.Reader {
	v.Helper()
	v.equal("Content-Encoding", strings.Join(r.Header["Content-Encoding"], ","), coding)
	body, err := decoder(coding, r.Body)
	v.must(err)
	return body
}

func (v *visit) wantBody(r reply, coding string, want []byte) reply {
	v.Helper()
	got, err := io.ReadAll(v.decoded(r, coding))
	v.must(err)
	v.equal("body", string(got), string(want))
	rest, err := io.ReadAll(r.Body)
	v.must(err)
	v.equal("after the body", len(rest), 0)
	return r
}

func (v *visit) wantNext(from io.Reader, want string) {
	v.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	v.must(err)
	v.equal("next bytes", string(got), want)
}

func sized(query string) []byte {
	n, _ := strconv.Atoi(query)
	return text[:n]
}

func TestBodiesOfEverySizeAndKindOfHandlerArriveCompressed(t *testing.T) {
	mux := server.NewMux()
	mux.Handle("/whole", func(w *server.Response, r *server.Request) error {
		return w.Bytes(200, "text/html", sized(r.RawQuery()))
	})
	mux.Handle("/twice", Responses(func(w *server.Response, r *server.Request) error { return w.Text(200, string(sized(r.RawQuery()))) }))
	mux.Handle("/error", func(_ *server.Response, r *server.Request) error {
		body := sized(r.RawQuery())
		return server.Error(http.StatusConflict, string(body[:len(body)-1]))
	})
	mux.Handle("/streamed", func(w *server.Response, r *server.Request) (err error) {
		for body := sized(r.RawQuery()); len(body) > 0 && err == nil; body = body[min(len(body), 1000):] {
			_, err = w.Write(body[:min(len(body), 1000)])
		}
		w.Trailer().Set("Done", "1")
		return err
	})
	mux.Mount("/std", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(sized(r.URL.RawQuery)) }))
	each(t, func(v *visit) {
		upstream, err := proxy.New(proxy.Config{Upstreams: []string{servertest.HTTP(v, mux).URL}})
		v.must(err)
		for _, h := range []server.HandlerFunc{mux.Serve, upstream.Serve} {
			v.serve(h)
			for _, size := range []int{300, 3000, pieceSize, pieceSize + 1, len(text)} {
				get := func(path string, want []byte) reply {
					r := v.wantBody(v.send("GET", fmt.Sprint(path, "?", size)), v.coding, want)
					v.equal("Vary", fmt.Sprint(r.Header["Vary"]), "[Accept-Encoding]")
					return r
				}
				whole := get("/whole", text[:size])
				v.equal("has a shorter length", whole.ContentLength > 0 && whole.ContentLength < int64(size) || size > 3000, true)
				v.equal("trailer", get("/streamed", text[:size]).Trailer.Get("Done"), "1")
				v.equal("status", get("/error", append(text[:size-1:size-1], '\n')).StatusCode, http.StatusConflict)
				get("/twice", text[:size])
				get("/std", text[:size])
			}
		}
	})
}

func TestWhatMustNotOrWouldNotShrinkIsLeftAlone(t *testing.T) {
	noise := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail
	each(t, func(v *visit) {
		v.serve(func(w *server.Response, r *server.Request) error {
			body := map[string][]byte{"/": text[:1000], "/short": text[:minLength-1], "/noise": noise}[r.Path()]
			if name, value, ok := strings.Cut(r.Header("Field"), ":"); ok {
				w.Header().Set(name, value)
			}
			return w.Text(200, string(body))
		})
		for _, field := range []string{"Content-Type:image/png", "Content-Type:application/grpc+json", "Cache-Control:public, no-transform", "Repr-Digest:x", "Trailer:Expires, Content-Digest"} {
			v.equal(field, v.wantBody(v.send("GET", "/", "Field", field), "", text[:1000]).Header.Get("Vary"), "")
		}
		v.wantBody(v.send("GET", "/", "Field", "Content-Encoding:br"), "br", text[:1000])
		v.wantBody(v.send("GET", "/short"), "", text[:minLength-1])
		v.wantBody(v.send("GET", "/noise"), "", noise)
		refused := v.wantBody(v.send("GET", "/", "Accept-Encoding", v.coding+";q=0", "Field", "Vary:Origin"), "", text[:1000])
		v.equal("Vary", refused.Header.Get("Vary"), "Origin, Accept-Encoding")
		head := v.wantBody(v.send("HEAD", "/"), "", nil)
		v.equal("HEAD", fmt.Sprint(head.ContentLength, head.Header["Vary"]), "1000 [Accept-Encoding]")
	})
}

func TestHeadThatWaitsForItsBodyIsTheOneThatWasCommitted(t *testing.T) {
	each(t, func(v *visit) {
		v.serve(func(w *server.Response, r *server.Request) error {
			engines.Get(r.Worker()).Spend(deflate.BytesPerTurn)
			defer w.Header().Set("Late", "1")
			return w.Bytes(200, "text/plain", text[:10_000])
		})
		v.equal("a late field", v.wantBody(v.send("GET", "/"), v.coding, text[:10_000]).Header.Get("Late"), "")
	})
}

func TestFilesKeepTheirRangesAndConditions(t *testing.T) {
	dir := t.TempDir()
	each(t, func(v *visit) {
		v.must(os.WriteFile(filepath.Join(dir, "a.txt"), text, 0o600))
		v.must(os.WriteFile(filepath.Join(dir, "a.png"), text, 0o600))
		folder, err := files.New(files.Config{Dir: dir})
		v.must(err)
		v.serve(folder.Serve)
		v.wantBody(v.send("GET", "/a.png"), "", text)
		plain := v.wantBody(v.send("GET", "/a.txt", "Accept-Encoding", "identity"), "", text).Header.Get("ETag")
		header := v.wantBody(v.send("GET", "/a.txt"), v.coding, text).Header
		tag := header.Get("ETag")
		v.equal("ETag and Accept-Ranges", tag+header.Get("Accept-Ranges"), "W/"+plain)
		for _, sent := range []string{tag, plain} {
			again := v.wantBody(v.send("GET", "/a.txt", "If-None-Match", sent), "", nil)
			v.equal("again", fmt.Sprint(again.StatusCode, again.Header["Etag"], again.Header["Vary"]), "304 ["+sent+"] [Accept-Encoding]")
		}
		v.wantBody(v.send("GET", "/a.txt", "Range", "bytes=1000-499999"), "", text[1000:500_000])
		v.wantBody(v.send("GET", "/a.txt", "Range", "bytes=1000-", "If-Range", tag), v.coding, text)
	})
}

func subscribing(t *testing.T) (*server.Topics, server.HandlerFunc) {
	topics, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		t.Fatal(err)
	}
	return topics, func(w *server.Response, _ *server.Request) error {
		stream, err := w.Events()
		if err != nil {
			return err
		}
		return errors.Join(stream.Subscribe(topics, "news"), stream.Send(server.Event{Data: "first"}), stream.Wait())
	}
}

func TestNoEventIsHeldBack(t *testing.T) {
	each(t, func(v *visit) {
		topics, events := subscribing(v.T)
		upstream, err := proxy.New(proxy.Config{Upstreams: []string{servertest.HTTP(v, events).URL}})
		v.must(err)
		mux := server.NewMux()
		mux.Handle("/loop", events)
		mux.Handle("/proxied", upstream.Serve)
		mux.Mount("/std", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: first\n\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}))
		v.serve(mux.Serve)
		var streams []io.Reader
		for _, path := range []string{"/std", "/loop", "/loop", "/loop", "/proxied"} {
			streams = append(streams, v.decoded(v.send("GET", path), v.coding))
			v.wantNext(streams[len(streams)-1], "data: first\n\n")
		}
		for _, size := range []int{1, 100, 100, 10_000, 200_000, 1} {
			v.must(topics.Publish("news", text[:size]))
			for _, stream := range streams[1:] {
				v.wantNext(stream, "data: "+string(text[:size])+"\n\n")
			}
		}
	})
}

func TestCutResponseIsCutInHTTPAndInItsCoding(t *testing.T) {
	each(t, func(v *visit) {
		v.serve(func(w *server.Response, r *server.Request) error {
			if r.Path() == "/short" {
				w.Header().Set("Content-Length", "5001")
			}
			_, _ = w.Write(text[:5000])
			switch _ = r.Task().Sleep(time.Millisecond); r.Path() {
			case "/panic":
				panic("as the test wants")
			case "/error":
				return errors.New("as the test wants")
			default:
				return nil
			}
		})
		for _, path := range []string{"/short", "/panic", "/error"} {
			arrived, err := io.ReadAll(v.send("GET", path).Body)
			v.equal("HTTP shows the cut", err != nil, true)
			if body, err := decoder(v.coding, bytes.NewReader(arrived)); err == nil && len(arrived) > 0 {
				_, err = io.ReadAll(body)
				v.equal("the coding shows the cut", err != nil, true)
			}
		}
	})
}

func TestLargeBodyIsCompressedOverManyTurnsAndCountedMeanwhile(t *testing.T) {
	each(t, func(v *visit) {
		large := bytes.Repeat(text, 4)
		var turns, counted atomic.Int64
		v.serve(func(w *server.Response, r *server.Request) error {
			loop := tasks.Core(r.Task().Loop())
			began := loop.Turns()
			_, err := w.Write(large[:len(text)]) // which is queued whole
			counted.Store(budget.Used())
			_, failure := w.Write(large[len(text):])
			turns.Store(int64(loop.Turns() - began))
			return errors.Join(err, failure)
		})
		v.wantBody(v.send("GET", "/"), v.coding, large)
		v.equal("a share for each turn", turns.Load() >= int64(len(large)/deflate.BytesPerTurn-2), true)
		v.equal("counted", counted.Load() >= int64(len(text)/2), true)
	})
}

func TestClientThatStopsReadingStopsTheHandlerAndItsLeavingFreesAll(t *testing.T) {
	each(t, func(v *visit) {
		before, ended := budget.Used(), make(chan error, 1)
		var backlog atomic.Int64
		v.serve(func(w *server.Response, _ *server.Request) (err error) {
			for ; err == nil; backlog.Store(max(backlog.Load(), budget.Used()-before)) {
				_, err = w.Write(text[:10_000])
			}
			ended <- err
			return err
		})
		endless := v.send("GET", "/")
		_, err := io.CopyN(io.Discard, endless.Body, 1<<20)
		v.must(err)
		endless.Body.Close()
		v.equal("the handler was told", rig.Receive(v, ended) != nil, true)
		v.equal("held under 2 MiB", backlog.Load() < 2<<20, true)
		rig.WithLogs(v.T).Eventually("the memory is given back", func() bool { return budget.Used() <= before })
	})
}

func TestOpenStreamKeepsNoCompressor(t *testing.T) {
	const streams = 200
	v := &visit{T: t, start: servertest.HTTPS, coding: "zstd"}
	topics, events := subscribing(t)
	v.serve(events)
	before, open := rig.LiveHeap(), make([]reply, streams)
	for i := range open {
		open[i] = v.send("GET", "/")
	}
	v.must(topics.Publish("news", text[:1000]))
	for _, r := range open {
		_, err := io.CopyN(io.Discard, r.Body, 100)
		v.must(err)
	}
	v.equal("under 64 KiB each, with the client's", (rig.LiveHeap()-before)/streams < 64<<10, true)
}

func TestChromiumReadsCompressedPagesAndEvents(t *testing.T) {
	v := &visit{T: t}
	topics, events := subscribing(t)
	mux := server.NewMux()
	mux.Handle("/events", events)
	mux.Handle("/", func(w *server.Response, _ *server.Request) error { return w.Bytes(200, "text/plain", text[:200_000]) })
	narrow := server.FromHTTPMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Accept-Encoding"), r.URL.RawQuery) {
				r.Header.Set("Accept-Encoding", r.URL.RawQuery)
			}
			next.ServeHTTP(w, r)
		})
	})
	site := servertest.HTTP(t, narrow(Responses(mux.Serve)))
	b := browser.Start(t) // so it ends before the server, whose stop its spare connections would hold up
	for _, coding := range []string{"gzip", "zstd"} {
		page := b.Open(t, site.URL+"/?"+coding)
		page.Await("String(document.body?.textContent.length)", "200000")
		v.equal("the coding", page.Evaluate(`fetch(location).then(r => r.headers.get("Content-Encoding"))`), coding)
		page.Evaluate(`window.last = ""; new EventSource("/events" + location.search).onmessage = e => { window.last = e.data }; ""`)
		page.Await("window.last", "first")
		v.must(topics.Publish("news", text[:500]))
		page.Await("window.last", string(text[:500]))
		page.Close()
	}
}
