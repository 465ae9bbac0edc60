package server_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

var mistakenRequests = flag.Int("mistakes", 2000, "how many requests make each mistake in TestNoMistakeReachesAnotherClient")

const lateMistake = "used after its handler returned"

// keptRequest is all that a handler can keep.
type keptRequest struct {
	w               *server.Response
	r               *server.Request
	header, trailer *server.Header
	task            *scheduler.Task
	body            io.Reader
}

func keep(w *server.Response, r *server.Request) keptRequest {
	return keptRequest{w, r, w.Header(), w.Trailer(), r.Task(), r.Body()}
}

// useLate returns what went wrong.
func (k keptRequest) useLate() (wrong []string) {
	w, r := k.w, k.r
	k.header.Set("Secret", "1")
	k.trailer.Add("Secret", "1")
	w.Header().Del("Mine")
	w.Trailer().Set("Secret", "1")
	w.SetStatus(http.StatusTeapot)
	r.SetMaxBodyBytes(1)
	r.CancelOnHalfClose()
	errorOf := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"SetCookie": w.SetCookie(&http.Cookie{Name: "secret", Value: "1"}), "Text": w.Text(200, "secret"), "JSON": w.JSON(200, "secret"),
		"Write": errorOf(w.WriteString("secret")), "Redirect": w.Redirect(302, "/secret"), "Flush": w.Flush(), "Inform": w.Inform(103),
		"Events": errorOf(w.Events()), "ReadBody": errorOf(r.ReadBody()), "BorrowBody": errorOf(r.BorrowBody()),
		"Cookie": errorOf(r.Cookie("mine")), "Source": errorOf(r.Source().Next(k.task)), "Sink": w.Sink().End(k.task, io.ErrClosedPipe),
		"Sleep": k.task.Sleep(time.Hour), "Task": r.Task().Sleep(time.Hour), "Context": r.Context().Err(), "its context": k.task.Context().Err(),
		"Offload": k.task.Offload(func(context.Context) error { return nil }),
		"Mux":     server.NewMux().Serve(w, r), "FromHTTP": server.FromHTTP(http.NotFoundHandler())(w, r),
	} {
		if err == nil {
			wrong = append(wrong, name+" did not fail")
		}
	}
	if _, err := k.body.Read(make([]byte, 1)); !errors.Is(err, http.ErrBodyReadAfterClose) {
		wrong = append(wrong, fmt.Sprint("a kept body gave ", err))
	}
	seen := fmt.Sprintln(r.Method(), r.Path(), r.PathValue("id"), r.Pattern(), r.Query(), r.Host(), r.Header("Cookie"), r.Headers(),
		r.Trailers(), r.ContentLength(), r.RemoteAddr(), k.header.Get("Mine"), w.Status(), w.Committed())
	if strings.Join(strings.Fields(seen), " ") != "map[] map[] map[] 0 :0 0 true" {
		wrong = append(wrong, "it read "+seen)
	}
	return wrong
}

func TestKeptRequestNeverReachesTheNextClient(t *testing.T) {
	users := map[string]func(*server.Request, keptRequest) []string{
		"the next handler": func(_ *server.Request, k keptRequest) []string { return k.useLate() },
		"a goroutine": func(r *server.Request, k keptRequest) []string {
			wrong, _ := scheduler.Offload(r.Task(), func(context.Context) ([]string, error) { return k.useLate(), nil })
			return wrong
		},
	}
	for name, use := range users {
		for _, debug := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/debug=", debug), func(t *testing.T) {
				httpEach(t, server.Config{Debug: debug}, func(s *httpSite) {
					var kept keptRequest
					s.handle("/keep/{id}", func(w *server.Response, r *server.Request) error {
						kept = keep(w, r)
						return nil
					})
					s.handle("/next/{id}", func(w *server.Response, r *server.Request) error {
						w.Header().Set("Mine", "1")
						if wrong := use(r, kept); wrong != nil {
							s.Error(wrong)
						}
						return httpEcho(w, r)
					})
					first := s.dial(httpHead("GET /keep/1"))
					first.want(200, "")
					for _, c := range []*httpWire{first, s.dial("")} {
						c.send(httpHead("POST /next/2?mine", "Cookie: mine=1", httpLength(4)) + "mine")
						s.equal("head", c.rawHead(), "HTTP/1.1 200 OK\r\nMine: 1\r\nContent-Type: application/octet-stream\r\nContent-Length: 4\r\n\r\n")
						s.wantNext(c.in, "mine")
					}
					s.AwaitLog(lateMistake)
					s.AwaitLog("keptRequest.useLate")
					if lines := strings.Count(s.Logged(), "misused Rota"); lines > 20 {
						s.Errorf("%d mistakes were logged: the rate is not limited", lines)
					}
				})
			})
		}
	}
}

func TestKeptHTTP2RequestOnlyGivesErrors(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		kept := make(chan keptRequest, 1)
		s.handle("/keep", func(w *server.Response, r *server.Request) error {
			kept <- keep(w, r)
			return nil
		})
		s.get("/keep")
		if wrong := rig.Receive(s, kept).useLate(); wrong != nil {
			s.Error(wrong)
		}
	})
}

// Each mistake races with the handler's return, and so with the next client's request.
func TestNoMistakeReachesAnotherClient(t *testing.T) {
	type userKey struct{}
	mistakes := map[string]func(k keptRequest, user string) (seen string){
		"SetCookie": func(k keptRequest, user string) string {
			_ = k.w.SetCookie(&http.Cookie{Name: "session", Value: user})
			k.header.Add("Set-Cookie", "session="+user)
			return ""
		},
		"Write": func(k keptRequest, user string) string {
			_ = k.w.Text(200, user)
			return ""
		},
		"Header": func(k keptRequest, _ string) string {
			return k.r.Header("Authorization") + k.r.PathValue("user") + k.r.Query().Get("user")
		},
		"Body": func(k keptRequest, _ string) string {
			body, _ := io.ReadAll(k.body)
			return string(body)
		},
		"Task": func(k keptRequest, _ string) string {
			user, _ := k.task.Context().Value(userKey{}).(string)
			again, _ := k.r.Context().Value(userKey{}).(string)
			return user + again
		},
	}
	for name, mistake := range mistakes {
		t.Run(name, func(t *testing.T) {
			rig.Real(t, func(r *rig.Rig) {
				s := httpStart(r, server.Config{}, "127.0.0.1:0", nil)
				var clients sync.WaitGroup
				var turn, finished atomic.Int64
				s.handle("/{user}", func(w *server.Response, r *server.Request) error {
					user := r.PathValue("user")
					return server.HandlerFunc(func(w *server.Response, r *server.Request) error {
						k, n := keep(w, r), turn.Add(1)
						go func() {
							defer finished.Add(1)
							time.Sleep(time.Duration(n%3) * 500 * time.Microsecond)
							if seen := mistake(k, user); strings.ReplaceAll(seen, user, "") != "" {
								s.Errorf("%s read %q", user, seen)
							}
						}()
						if n%2 == 0 {
							return r.Task().Sleep(0)
						}
						return nil
					}).ServeContext(context.WithValue(r.Context(), userKey{}, user), w, r)
				})
				const users = 32
				for i := range users {
					user, client := fmt.Sprintf("user-%02d", i), s.client()
					clients.Go(func() {
						for range *mistakenRequests / users {
							request := s.request("POST", "/"+user+"?user="+user, strings.NewReader(user))
							request.Header.Set("Authorization", user)
							request.Header.Set("Idempotency-Key", "1") // a mistake may cost its own connection
							reply := s.do(client, request)
							got := reply.text + strings.Join(reply.Header["Set-Cookie"], "")
							if strings.NewReplacer("session=", "", user, "").Replace(got) != "" {
								s.Errorf("%s got %q", user, got)
							}
						}
					})
				}
				clients.Wait()
				s.Eventually("the last mistake", func() bool { return finished.Load() == turn.Load() })
			})
		})
	}
}

func TestHandlerThatReturnsWhileAnotherTaskSendsIsCutOff(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		sent := make(chan error, 1)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			err := w.Flush()
			r.Worker().Go(func(*scheduler.Task) error {
				_, err := w.Write(make([]byte, 32<<20))
				sent <- err
				return nil
			})
			return errors.Join(err, r.Task().Sleep(time.Millisecond))
		})
		c := s.dial(httpHead("GET /") + httpHead("GET /hello"))
		time.Sleep(time.Second)
		_, err := httpNextBody(c.in)
		s.wantErr(err, io.ErrUnexpectedEOF)
		if rig.Receive(s, sent) == nil {
			s.Error("the write succeeded")
		}
		s.dial(httpHead("GET /hello")).want(200, "hello")
	})
}

func TestDebugModeOverwritesABorrowedBodyButNotAnOwnedOne(t *testing.T) {
	httpEach(t, server.Config{Debug: true}, func(s *httpSite) {
		kept := make(chan []byte, 1)
		for path, read := range map[string]func(*server.Request) ([]byte, error){
			"/borrow": (*server.Request).BorrowBody, "/own": (*server.Request).ReadBody,
			"/source": func(r *server.Request) ([]byte, error) { return r.Source().Next(r.Task()) },
		} {
			s.handle(path, func(_ *server.Response, r *server.Request) error {
				body, err := read(r)
				kept <- body
				return err
			})
		}
		for path, want := range map[string]string{"/borrow": "\xdb", "/source": "\xdb", "/own": "x"} {
			s.dial(httpPost(path, "x")).want(200, "")
			s.onLoop(func() { s.equal(path, string(<-kept), want) })
		}
	})
}
