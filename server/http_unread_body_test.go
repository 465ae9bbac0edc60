package server_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/server"
)

// sendFirst writes all of a request before it reads, through a buffer that holds a sixth of it at most.
func (s *httpSite) sendFirst(request string) *httpWire {
	s.Helper()
	c := s.dial("")
	if socket, ok := c.Client.(interface{ SetWriteBuffer(int) error }); ok {
		s.Must(socket.SetWriteBuffer(min(len(request)/6, 200<<10)))
	}
	return c.send(request)
}

func httpPostBothWays(path, body string) []string {
	return []string{httpPost(path, body), httpHead("POST "+path, httpChunked) + httpChunk(body) + httpChunk("")}
}

func (s *httpSite) handleIgnoringBodies() (paths []string) {
	s.handle("/whole", func(w *server.Response, _ *server.Request) error { return w.Text(200, httpPayload()) })
	s.handle("/stream", func(w *server.Response, _ *server.Request) error {
		_, err := w.WriteString(httpPayload())
		return err
	})
	s.handle("/std", server.FromHTTP(stdSay(httpPayload())))
	return []string{"/whole", "/stream", "/std"}
}

func TestClientThatWritesFirstIsAnsweredThoughItsBodyIsIgnored(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		for _, path := range s.handleIgnoringBodies() {
			for _, request := range httpPostBothWays(path, httpPayload()) {
				c := s.sendFirst(request)
				c.want(200, httpPayload())
				c.Close()
			}
			c := s.sendFirst(httpPost(path, httpPayload()[:200<<10]) + httpHead("GET /hello"))
			c.want(200, httpPayload())
			c.want(200, "hello")
			c.Close()
		}
		s.wantNoFailureLogged()
	})
}

func TestIgnoredBodyThatIsTooLargeToHoldIsDiscarded(t *testing.T) {
	httpVirtual(t, server.Config{MaxBodyBytes: 1}, func(s *httpSite) {
		s.handle("/part", func(w *server.Response, r *server.Request) error {
			_, err := r.Body().Read(make([]byte, 1))
			return errors.Join(err, w.Text(200, httpPayload()))
		})
		s.handle("/closed", server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = r.Body.Read(make([]byte, 1))
			r.Body.Close()
			stdSay(httpPayload())(w, r)
		})))
		for _, path := range append(s.handleIgnoringBodies(), "/part", "/closed") {
			for _, request := range httpPostBothWays(path, httpPayload()) {
				c := s.sendFirst(request)
				c.want(200, httpPayload())
				c.Close()
			}
		}
		s.wantNoFailureLogged()
	})
}

func TestFileReachesAClientThatWritesFirst(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.stdServeFile(16 << 20)
		c := s.sendFirst(httpPost("/", strings.Repeat(httpPayload(), 4)))
		c.want(200, httpPayload()+strings.Repeat("\x00", 15<<20))
		c.Close()
	})
}

func TestBodyReadAfterALargeResponseIsWholeOrFails(t *testing.T) {
	httpVirtual(t, server.Config{MaxBodyBytes: 600 << 10}, func(s *httpSite) {
		s.stdMount(stdDo(stdSay(httpPayload()), func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			fmt.Fprint(w, string(body) == httpPayload()[:500<<10], err != nil)
		}))
		for _, request := range httpPostBothWays("/", httpPayload()[:500<<10]) {
			s.sendFirst(request).want(200, httpPayload()+"true false")
		}
		for _, request := range httpPostBothWays("/", httpPayload()) {
			s.sendFirst(request).want(200, httpPayload()+"false true")
		}
	})
}

func TestBodyIsKeptForAHandlerThatWantsItHoweverLongTheClientPauses(t *testing.T) {
	httpVirtual(t, server.Config{MaxBodyBytes: 1}, func(s *httpSite) {
		duplex := func(w http.ResponseWriter, _ *http.Request) { _ = http.NewResponseController(w).EnableFullDuplex() } // it cannot fail
		s.handle("/duplex", server.FromHTTP(stdDo(duplex, stdSay(httpPayload()), stdEcho)))
		s.handle("/std", server.FromHTTP(http.HandlerFunc(stdEcho)))
		s.handle("/loop", httpCopy)
		for path, before := range map[string]string{"/duplex": httpPayload(), "/std": "", "/loop": ""} {
			c := s.dial("")
			go io.WriteString(c, httpPost(path, httpPayload())) //nolint:errcheck // the echo shows a failure
			time.Sleep(longPause)
			c.want(200, before+httpPayload())
		}
	})
}
