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
