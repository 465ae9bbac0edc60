package server_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/rota/rota/server"
)

func TestResponseWriterTakesWholeWritesFromSeveralGoroutines(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		const writers, writes, line = 4, 200, "0123456789\n"
		s.mount("/", func(w http.ResponseWriter, r *http.Request) {
			var all sync.WaitGroup
			for range writers {
				all.Go(func() {
					for range writes {
						stdDo(stdSay(line), stdFlush)(w, r)
					}
				})
			}
			all.Wait()
		})
		want, c := strings.Repeat(line, writers*writes), s.secure()
		c.send(stdGet).want(200, want)
		c.Close()
		s.equal("HTTP/2", s.get("/").text, want)
	})
}

// Each client's requests and responses consist of its own letter.
func TestGoroutinesThatOutliveAnHTTPHandlerReachNoOtherClient(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		var leftBehind, clients sync.WaitGroup
		s.mount("/", func(w http.ResponseWriter, r *http.Request) {
			letter := r.URL.Path[1:]
			w.Header().Set("Owner", letter)
			leftBehind.Go(func() {
				if body, _ := io.ReadAll(r.Body); strings.Trim(string(body), letter) != "" {
					s.Errorf("the body of %s held %.40q", letter, body)
				}
			})
			for range 2 {
				leftBehind.Go(func() {
					for range 100 {
						if _, err := io.WriteString(w, strings.Repeat(letter, 700)); err != nil {
							w.Header().Set("Late", letter)
							s.equal("the field that was sent", w.Header().Get("Owner"), letter)
							return
						}
						stdDo(stdFlush, stdAllow(0))(w, r)
					}
				})
			}
		})
		for i, letter := range []string{"a", "b", "c", "d"} {
			c := s.secure()
			clients.Go(func() {
				defer c.Close()
				for range 25 {
					var reply httpReply
					if body := strings.Repeat(letter, 5000); i%2 == 0 {
						reply = c.send(httpPost("/"+letter, body)).reply()
					} else {
						reply = s.ask("POST", "/"+letter, strings.NewReader(body))
					}
					s.equal("what is not the client's", strings.Trim(reply.text, letter)+reply.Header.Get("Late"), "")
					s.equal("part of a write", len(reply.text)%700, 0)
				}
			})
		}
		clients.Wait()
		leftBehind.Wait()
	})
}
