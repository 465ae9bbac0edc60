package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// httpDescribe answers with everything that could be left from an earlier request.
func httpDescribe(w *server.Response, r *server.Request) error {
	if err := r.Task().Sleep(time.Millisecond); err != nil {
		return err
	}
	body, err := r.ReadBody()
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(w, r.Headers(), r.Query(), r.Trailers(), r.PathValue("id"), string(body))
	return err
}

func TestNextClientInheritsNothingHoweverTheLastOneEnded(t *testing.T) {
	const secret = "POST /dirty/secret?secret=1"
	whole := httpHead(secret, httpChunked, "Secret: 1") + httpChunk("secret") + "0\r\nSecret: 1\r\n\r\n"
	endings := map[string]func(*httpWire){
		"reset":      func(c *httpWire) { c.site.Reset(c.Client) },
		"half-close": func(c *httpWire) { c.site.Must(c.CloseWrite()) },
		"timeout":    func(*httpWire) { time.Sleep(10 * time.Second) },
		"garbage":    func(c *httpWire) { c.send("\x00\r\n\r\n") },
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			cfg := server.Config{HeaderTimeout: time.Second, BodyTimeout: time.Second, IdleTimeout: time.Second}
			httpVirtual(t, cfg, func(s *httpSite) {
				s.handle("/clean", httpDescribe)
				s.handle("/dirty/{id}", func(w *server.Response, r *server.Request) error {
					r.CancelOnHalfClose()
					r.SetMaxBodyBytes(len(r.Query().Get("secret")) + 5)
					w.SetStatus(http.StatusTeapot)
					w.Header().Set("Secret", "1")
					w.Trailer().Set("Secret", "1")
					return httpDescribe(w, r)
				})
				for cut := range len(whole) + 4 {
					c := s.dial((whole + whole)[:cut])
					time.Sleep(50 * time.Millisecond)
					end(c)
					time.Sleep(50 * time.Millisecond)
					c.Close()
					time.Sleep(50 * time.Millisecond)

					next := s.dial(httpPost("/clean", "my own body"))
					s.Must(next.CloseWrite())
					reply := next.want(200, "map[Content-Length:[11] Host:[test]] map[] map[]my own body")
					s.equal("fields", fmt.Sprint(reply.Header["Secret"], reply.Trailer, reply.Close), "[] map[] false")
					next.wantEOF()
				}
			})
		})
	}
}

func TestClientsGetOnlyTheirOwnBytesAmidResets(t *testing.T) {
	var whole, broken atomic.Int64
	for seed := range uint64(8) {
		faults := rig.Choppy
		faults.Reset = 0.01
		rig.Simulate(t, rig.Seed(t)+seed, faults, func(r *rig.Rig) {
			s := httpStart(r, server.Config{}, "127.0.0.1:0", nil)
			s.handle("/copy", httpCopy)
			var clients sync.WaitGroup
			for i := range 40 {
				c := s.dial("")
				clients.Go(func() {
					defer c.Close()
					time.Sleep(time.Duration(i) * time.Millisecond)
					body := strings.Repeat(fmt.Sprintf("<%d>", i), 1+50*i)
					_, _ = io.WriteString(c, httpPost("/echo", body)+httpPost("/copy", body)+httpPost("/echo", body)) // the reads fail too
					for range 3 {
						got, err := httpNextBody(c.in)
						if !strings.HasPrefix(body, got) || err == nil && got != body {
							s.Errorf("client %d got %.80q, %v", i, got, err)
						}
						if err != nil {
							broken.Add(1)
							return
						}
						whole.Add(1)
					}
				})
			}
			clients.Wait()
			time.Sleep(10 * time.Second)
			s.equal("connections", s.ln.Connections(), 0)
			s.wantNoFailureLogged()
		})
	}
	if whole.Load() == 0 || broken.Load() == 0 {
		t.Errorf("%d whole and %d broken responses: the test needs both", whole.Load(), broken.Load())
	}
}

func httpNextBody(in *bufio.Reader) (string, error) {
	response, err := http.ReadResponse(in, nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestKeptStringsAndBodiesSurviveTheNextRequest(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		kept := make(chan []any, 2)
		s.handle("/k/{id}", func(_ *server.Response, r *server.Request) error {
			body, err := r.ReadBody()
			kept <- []any{r.Method(), r.Path(), r.PathValue("id"), r.RawQuery(), r.Header("X"), r.Headers()["X"], body}
			return err
		})
		c := s.dial(httpHead("AAA /k/a?a", "X: a", httpLength(1)) + "a")
		c.want(200, "")
		c.send(httpHead("BBB /k/b?b", "X: b", httpLength(1))+"b").want(200, "")
		s.equal("kept", fmt.Sprintf("%s", rig.Receive(s, kept)), "[AAA /k/a a a a [a] a]")
	})
}
