package server_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestBurstOfBorrowedBodiesHoldsNoMoreThanItsTurnsAllow(t *testing.T) {
	useBudget(t, 16<<20)
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(_ *server.Response, r *server.Request) error {
			if _, err := r.BorrowBody(); err != nil {
				return err
			}
			return r.Task().Sleep(5 * time.Second)
		})
		// A pooled buffer is nearly twice this size.
		request := httpPost("/", httpPayload()[:129<<10])
		var clients sync.WaitGroup
		for range 90 {
			c := s.dial("")
			clients.Go(func() { c.send(request).want(200, "") })
			time.Sleep(30 * time.Millisecond)
		}
		clients.Wait()
	})
}

// failingBorrowers keeps each body that it borrows, as an error or abandoned work would, and fails.
type failingBorrowers struct {
	fail func() error
	kept chan []byte
}

func (f failingBorrowers) serve(_ *server.Response, r *server.Request) error {
	body, err := r.BorrowBody()
	f.kept <- body
	return errors.Join(err, f.fail())
}

func (f failingBorrowers) check(r *rig.Rig, post func(body string)) {
	r.Helper()
	for i := range cap(f.kept) {
		post(fmt.Sprint("body ", i))
	}
	for i := range cap(f.kept) {
		if got := rig.Receive(r, f.kept); !bytes.Equal(got, fmt.Append(nil, "body ", i)) {
			r.Fatalf("body %d became %q", i, got)
		}
	}
}

func TestBodyOfAFailedHandlerIsNotLentAgain(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error": func() error { return io.ErrNoProgress },
		"panic": func() error { panic("on purpose") },
	} {
		t.Run(name, func(t *testing.T) {
			f := failingBorrowers{fail, make(chan []byte, 8)}
			httpVirtual(t, server.Config{}, func(s *httpSite) {
				s.handle("/", f.serve)
				f.check(s.Rig, func(body string) { s.dial(httpPost("/", body)).reply() })
			})
			h2Virtual(t, server.Config{}, func(s *h2Site) {
				s.handle("/", f.serve)
				f.check(s.Rig, func(body string) { s.ask("POST", "/", strings.NewReader(body)) })
			})
		})
	}
}

func TestBorrowedBodiesReachAnHTTPHandlerAndComeBackOverHTTP2(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		echo := server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
		s.handle("/", func(w *server.Response, r *server.Request) error {
			body, err := r.BorrowBody()
			if err == nil && r.Path() == "/std" {
				return echo(w, r)
			}
			return errors.Join(err, w.Bytes(200, "text/plain", body))
		})
		var clients sync.WaitGroup
		for i := range 16 {
			clients.Go(func() {
				body := httpPayload()[i:][:40<<10]
				if s.ask("POST", []string{"/loop", "/std"}[i%2], strings.NewReader(body)).text != body {
					s.Errorf("stream %d got another body", i)
				}
			})
		}
		clients.Wait()
	})
}

func TestStreamOfABodyBeginsWithWhatReadBodyTook(t *testing.T) {
	stream := func(w *server.Response, r *server.Request) error {
		_, err := io.Copy(w, r.Body())
		return err
	}
	source := func(w *server.Response, r *server.Request) error {
		for from := r.Source(); ; {
			piece, err := from.Next(r.Task())
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
	}
	httpEach(t, server.Config{Debug: true, MaxBodyBytes: 4}, func(s *httpSite) {
		for path, next := range map[string]server.HandlerFunc{"/body": stream, "/goroutine": offloaded(stream), "/source": source} {
			s.handle(path, func(w *server.Response, r *server.Request) error {
				read, _ := r.ReadBody() // a body that is too large is only streamed
				if err := next(w, r); err != nil {
					return err
				}
				_, err := fmt.Fprintf(w, ",%s", read)
				return err
			})
		}
		c := s.dial("")
		for _, path := range []string{"/body", "/goroutine", "/source"} {
			c.send(httpPost(path, "abc")).want(200, "abc,abc")
			c.send(httpHead("POST "+path, "Transfer-Encoding: chunked")+httpChunk("abcdefgh")+httpChunk("")).want(200, "abcdefgh,")
		}
	})
}
