package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestHTTP2RequestDescribesItselfToBothKindsOfHandler(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		s.handle("/loop/{id}", func(w *server.Response, r *server.Request) error {
			body, err := r.ReadBody()
			return errors.Join(err, w.Text(200, fmt.Sprintln(r.Proto(), r.Method(), r.Host(), r.PathValue("id"), r.RawQuery(), r.Header("x-y"),
				r.ContentLength(), string(body), r.Trailers(), r.TLS().NegotiatedProtocol, r.LocalAddr())))
		})
		s.mount("/std/", func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if _, ok := w.(http.Hijacker); !ok {
				fmt.Fprintln(w, r.Proto, r.Method, r.Host, r.URL.Path[len("/std/"):], r.URL.RawQuery, r.Header.Get("x-y"),
					r.ContentLength, string(body), r.Trailer, r.TLS.NegotiatedProtocol, r.Context().Value(http.LocalAddrContextKey))
			}
		})
		for _, kind := range []string{"/loop", "/std"} {
			request := s.request("PUT", "/?q=1", strings.NewReader("body"))
			request.URL.Opaque = kind + "/a%2Fb|c"
			request.Header.Set("X-Y", "z")
			request.Trailer = http.Header{"Sum": {"4"}}
			s.equal(kind, s.finish(s.open(request)).text, fmt.Sprintln("HTTP/2.0 PUT test a/b|c q=1 z 4 body map[Sum:[4]] h2", s.ln.Addr()))
		}
	})
}

func TestHTTP2StreamsShareAConnectionAndItsLoop(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		const streams = 8
		hits, gate := cluster.NewLocal[int](nil), s.gate()
		s.handle("/count", gate.before(func(w *server.Response, r *server.Request) error {
			*hits.Get(r.Worker())++ // the race detector would see this happen off the loop
			return httpEcho(w, r)
		}))
		s.equal("hello", s.get("/hello").text, "hello")
		var clients sync.WaitGroup
		for i := range streams {
			body := httpPayload()[i:][:100_000]
			clients.Go(func() { s.equal("echo", s.ask("POST", "/count", strings.NewReader(body)).text, body) })
			gate.awaitHandler()
		}
		gate.open()
		clients.Wait()
		s.equal("connections", s.ln.Connections(), 1)
		var total int
		s.onLoop(func() { total = *hits.Get(s.srv.Workers()[0]) })
		s.equal("requests", total, streams)
	})
}

func TestHTTP2ResponseHasItsInterimHeadItsFieldsAndItsTrailers(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		s.handle("/loop", func(w *server.Response, _ *server.Request) error {
			w.Header().Set("link", "a\r\nb")
			w.Header().Set("Keep-Alive", "timeout=5")
			err := w.Inform(103)
			w.SetStatus(201)
			_, writeErr := w.WriteString("<html>")
			w.Trailer().Set("sum", "6")
			return errors.Join(err, writeErr)
		})
		s.mount("/std", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "a\r\nb")
			w.Header().Set("Trailer", "Sum")
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusCreated)
			_, _ = io.WriteString(w, "<html>")
			w.Header().Set("Sum", "6")
		})
		for path, contentType := range map[string]string{"/loop": "text/plain", "/std": "text/html"} {
			var hints string
			ctx := httptrace.WithClientTrace(s.Context(), &httptrace.ClientTrace{Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
				hints += fmt.Sprint(code, h["Link"])
				return nil
			}})
			got := s.finish(s.open(s.request("GET", path, nil).WithContext(ctx)))
			s.equal(path, fmt.Sprintln(hints, got.StatusCode, got.Header["Content-Type"], got.Header["Keep-Alive"], got.text, got.Trailer),
				"103 [a  b] 201 ["+contentType+"; charset=utf-8] [] <html> map[Sum:[6]]\n")
		}
		head := s.ask("HEAD", "/hello", nil)
		s.equal("HEAD", fmt.Sprint(head.ContentLength, head.text), "5")
	})
}

func TestHTTP2HandlerOfAHEADRunsOnAfterALargeWrite(t *testing.T) {
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		ended := make(chan error, 1)
		s.mount("/", func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, httpPayload())
			time.Sleep(time.Second)
			ended <- r.Context().Err()
		})
		s.equal("status", s.ask("HEAD", "/", nil).StatusCode, 200)
		s.Must(rig.Receive(s, ended))
	})
}

func TestHTTP2HandlersConverseWithTheirClient(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		s.handle("/loop", func(w *server.Response, r *server.Request) error {
			err := w.Flush()
			_, copyErr := io.Copy(w, r.Body())
			return errors.Join(err, copyErr)
		})
		s.mount("/std", h2Converse)
		for _, path := range []string{"/loop", "/std"} {
			body, say := s.upload()
			reply := s.open(s.request("POST", path, body))
			for _, word := range []string{"one", "two"} {
				_, _ = io.WriteString(say, word)
				s.wantNext(reply.Body, word)
			}
			say.Close()
			s.equal("the rest", s.finish(reply).text, "")
		}
	})
}

func h2Converse(w http.ResponseWriter, r *http.Request) {
	for buf := make([]byte, 64); http.NewResponseController(w).Flush() == nil; {
		n, err := r.Body.Read(buf)
		if _, _ = w.Write(buf[:n]); err != nil {
			return
		}
	}
}

func TestHTTP2FailureCostsOneStream(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		s.handle("/panic", func(*server.Response, *server.Request) error { panic("early") })
		s.handle("/cut", func(w *server.Response, _ *server.Request) error {
			_, _ = w.WriteString("half")
			return errors.New("late")
		})
		s.mount("/std/panic", func(http.ResponseWriter, *http.Request) { panic("early too") })
		s.mount("/std/cut", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "half")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		})
		for _, kind := range []string{"", "/std"} {
			s.equal("status", s.get(kind+"/panic").StatusCode, 500)
			if got, err := io.ReadAll(s.open(s.request("GET", kind+"/cut", nil)).Body); err == nil || string(got) != "half" {
				s.Fatalf("a cut response gave %q, %v", got, err)
			}
		}
		s.equal("errors logged", strings.Count(s.Logged(), "handler failed"), 3)
		s.equal("hello", s.get("/hello").text, "hello")
		s.equal("connections", s.ln.Connections(), 1)
	})
}

func TestHTTP2HandlerIsCancelledWhenItsClientGivesUp(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		entered, cancelled := make(chan bool, 1), make(chan error, 1)
		s.handle("/loop", func(_ *server.Response, r *server.Request) error {
			entered <- true
			err := r.Task().Sleep(2 * rig.Patience)
			cancelled <- err
			return err
		})
		s.mount("/std", func(_ http.ResponseWriter, r *http.Request) {
			entered <- true
			<-r.Context().Done()
			cancelled <- r.Context().Err()
		})
		for _, path := range []string{"/loop", "/std"} {
			ctx, cancel := context.WithCancel(s.Context())
			go func() { <-entered; cancel() }()
			_, err := s.client.Do(s.request("GET", path, nil).WithContext(ctx)) //nolint:bodyclose // there is none
			s.wantErr(err, context.Canceled)
			s.wantErr(rig.Receive(s, cancelled), context.Canceled)
		}
		s.equal("hello", s.get("/hello").text, "hello")
		s.wantNoFailureLogged()
	})
}

func TestCleartextHTTP2IsOptInAndSharesItsPort(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		off := tlsStart(r, server.Config{}, nil)
		off.equal("status", off.dialTo(off.plain.Addr()).send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").reply().StatusCode, 505)

		s := tlsStart(r, server.Config{CleartextHTTP2: true}, nil)
		got := s.do(s.clientFor(s.plain.Addr(), nil), s.request("POST", "/echo", strings.NewReader(httpPayload())))
		s.equal("reply", got.Proto+got.text, "HTTP/2.0"+httpPayload())
		s.dialTo(s.plain.Addr()).wantAlive()
	})
}

func TestNextProtosDecidesWhetherHTTP2IsOffered(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		for want, setUp := range map[string]func(*tlsSite, *tls.Config){
			"http/1.1": func(_ *tlsSite, cfg *tls.Config) { cfg.NextProtos = []string{"acme-tls/1"} },
			"h2": func(s *tlsSite, cfg *tls.Config) {
				cfg.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.cert.Server(), nil }
			},
		} {
			s := tlsStart(r, server.Config{}, setUp)
			cfg := s.cert.Client()
			cfg.NextProtos = []string{"h2", "http/1.1"}
			s.equal("protocol", s.shake(s.ln.Addr(), cfg).ConnectionState().NegotiatedProtocol, want)
		}
	})
}
