package interop_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

// proxyTo returns a reverse proxy to h, which net/http serves.
func (v *visit) proxyTo(h http.HandlerFunc) http.Handler {
	upstream := httptest.NewServer(h)
	v.Cleanup(upstream.Close)
	return &httputil.ReverseProxy{
		Transport: upstream.Client().Transport,
		ErrorLog:  log.New(v.Output(), "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: upstream.Listener.Addr().String()})
			r.SetXForwarded()
		},
	}
}

// flushing sends each write at once.
type flushing struct{ http.ResponseWriter }

func (w flushing) Write(p []byte) (int, error) {
	defer w.ResponseWriter.(http.Flusher).Flush()
	return w.ResponseWriter.Write(p)
}

func echoBody(w http.ResponseWriter, r *http.Request) {
	if http.NewResponseController(w).EnableFullDuplex() == nil {
		_, _ = io.Copy(flushing{w}, r.Body) // the client checks the result
	}
}

func TestProxySaysWhoAsked(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serve(v.proxyTo(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, "%s %s://%s%s", r.Header.Get("X-Forwarded-For"), r.Header.Get("X-Forwarded-Proto"), r.Header.Get("X-Forwarded-Host"), r.RequestURI)
		}))
		v.get("/a%2Fb?q=1").expect(http.StatusOK, "127.0.0.1 "+v.URL+"/a%2Fb?q=1")
	})
}

func TestProxyStreamsUntilTheClientLeaves(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		cancelled := make(chan struct{})
		v.serve(v.proxyTo(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(flushing{w}, "first")
			<-r.Context().Done()
			close(cancelled)
		}))
		stream := v.get("/")
		stream.expectNext("first")
		stream.Body.Close()
		rig.Receive(v, cancelled)
	})
}

func TestProxyCarriesAConversation(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serve(v.proxyTo(echoBody))
		later, speak := io.Pipe()
		defer speak.Close()
		answers := v.send(v.request(http.MethodPost, "/", io.MultiReader(strings.NewReader("hello"), later)))
		answers.expectNext("hello")
		for _, line := range []string{"one", "two"} {
			fmt.Fprint(speak, line)
			answers.expectNext(line)
		}
		speak.Close()
		answers.expect(http.StatusOK, "")
	})
}

func TestProxyCarriesALargeBodyBothWaysAtOnce(t *testing.T) {
	content := noise(4 << 20)
	onEach(t, allWires, func(v *visit) {
		v.serve(v.proxyTo(echoBody))
		equalBytes(v, []byte(v.send(v.request(http.MethodPost, "/", bytes.NewReader(content))).rest()), content)
	})
}

func TestProxyPassesTrailers(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serve(v.proxyTo(func(w http.ResponseWriter, r *http.Request) {
			name := http.TrailerPrefix + "Sum"
			if r.URL.Path == "/announced" {
				name = "Sum"
				w.Header().Set("Trailer", name)
			}
			fmt.Fprint(flushing{w}, "body")
			w.Header().Set(name, "42")
		}))
		for _, path := range []string{"/announced", "/unannounced"} {
			answer := v.get(path).expect(http.StatusOK, "body").expectField("Sum", "")
			equal(v, "the trailer of "+path, fmt.Sprint(answer.Trailer), "map[Sum:[42]]")
		}
	})
}

func TestProxyPassesEarlyHints(t *testing.T) {
	const link = "</style.css>; rel=preload"
	onEach(t, allWires, func(v *visit) {
		hints := make(chan string, 1)
		v.serve(v.proxyTo(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Link", link)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del("Link")
			select {
			case hint := <-hints: // so the hint did not wait for the response
				fmt.Fprint(w, hint)
			case <-r.Context().Done():
			}
		}))
		v.ctx = httptrace.WithClientTrace(v.ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			hints <- fmt.Sprint(status, " ", header.Get("Link"))
			return nil
		}})
		v.get("/").expect(http.StatusOK, "103 "+link).expectField("Link", "")
	})
}

func TestProxyLetsAWaitingUploadContinue(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serve(v.proxyTo(func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			fmt.Fprintf(w, "%s %v", body, err)
		}))
		v.Client.Transport.(*http.Transport).ExpectContinueTimeout = 2 * rig.Patience
		v.send(v.request(http.MethodPut, "/", strings.NewReader("upload"), "Expect", "100-continue")).expect(http.StatusOK, "upload <nil>")
	})
}

func TestProxyDoesNotPassACutBodyOffAsWhole(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		die := make(chan struct{}, 1)
		v.serve(v.proxyTo(func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Content-Length"] = r.URL.Query()["length"]
			_, _ = flushing{w}.Write(noise(64 << 10)) // enough to pass every buffer
			select {
			case <-die:
			case <-r.Context().Done():
			}
			panic(http.ErrAbortHandler)
		}))
		for _, path := range []string{"/chunked", "/?length=100000"} {
			cut := v.get(path)
			die <- struct{}{}
			if body, err := io.ReadAll(cut.Body); err == nil || v.ctx.Err() != nil {
				v.Errorf("%s gave %d bytes and %v; want a broken response", path, len(body), err)
			}
		}
	})
}

func TestProxyAnswersForAnUpstreamThatHangsUp(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serve(v.proxyTo(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		v.get("/").expect(http.StatusBadGateway, "")
	})
}

func TestProxyCarriesAWebSocket(t *testing.T) {
	onEach(t, http1Wires, func(v *visit) {
		ended := make(chan error, 1)
		v.serve(v.proxyTo(coderEcho(ended)))
		v.converseAndClose(v.dialWebSocket())
		expectNormalClosure(v, rig.Receive(v, ended))
	})
}
