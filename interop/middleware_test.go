package interop_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/alexedwards/scs/v2"
	"github.com/alexedwards/scs/v2/memstore"
	"github.com/rs/cors"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
	"github.com/rota/rota/server/servertest"
	"github.com/rota/rota/server/websocket"
)

const friend = "https://friend.example"

// endedSpans reports each span as it ends.
type endedSpans struct {
	*tracetest.SpanRecorder
	ended chan sdktrace.ReadOnlySpan
}

func (e endedSpans) OnEnd(span sdktrace.ReadOnlySpan) { e.ended <- span }

// ecosystem is a Mux behind all four kinds of middleware.
type ecosystem struct {
	*server.Mux
	sessions *scs.SessionManager
	spans    chan sdktrace.ReadOnlySpan
}

func newEcosystem(v *visit) *ecosystem {
	e := &ecosystem{Mux: server.NewMux(), sessions: scs.New(), spans: make(chan sdktrace.ReadOnlySpan, 16)}
	e.sessions.Store = memstore.NewWithCleanupInterval(0)
	tracing := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(endedSpans{tracetest.NewSpanRecorder(), e.spans}))
	csrf := http.NewCrossOriginProtection()
	must(v, csrf.AddTrustedOrigin(friend))
	e.Use(server.FromHTTPMiddleware(
		otelhttp.NewMiddleware("test", otelhttp.WithTracerProvider(tracing), otelhttp.WithPropagators(propagation.TraceContext{})),
		cors.New(cors.Options{AllowedOrigins: []string{friend}, AllowedMethods: []string{"GET", "PUT"}}).Handler,
		csrf.Handler,
		e.sessions.LoadAndSave,
	))
	return e
}

func (e *ecosystem) expectSpan(v *visit, attributes map[attribute.Key]int64) sdktrace.ReadOnlySpan {
	v.Helper()
	span := rig.Receive(v, e.spans)
	all := attribute.NewSet(span.Attributes()...)
	for key, want := range attributes {
		got, _ := all.Value(key)
		equal(v, string(key), got.AsInt64(), want)
	}
	return span
}

func echoOnLoop(w *server.Response, r *server.Request) error {
	body, err := r.ReadBody()
	if err != nil {
		return err
	}
	return w.Bytes(http.StatusOK, "application/octet-stream", body)
}

func TestCORSAndCrossOriginProtectionGuardLoopHandlers(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		e := newEcosystem(v)
		e.Handle("PUT /echo", echoOnLoop)
		v.serveOnLoop(e.Mux)
		const allowed = "Access-Control-Allow-Origin"
		v.send(v.request("OPTIONS", "/echo", nil, "Origin", friend, "Access-Control-Request-Method", "PUT")).expect(204, "").expectField(allowed, friend)
		put := func(origin string) reply {
			return v.send(v.request("PUT", "/echo", strings.NewReader("sent"), "Origin", origin, "Sec-Fetch-Site", "cross-site"))
		}
		vary := put(friend).expect(200, "sent").expectField(allowed, friend).Header["Vary"]
		equal(v, "Vary", fmt.Sprint(vary), "[Origin Cookie]")
		equal(v, "a stranger's status", put("https://stranger.example").expectField(allowed, "").StatusCode, 403)
		v.get("/missing", "Origin", friend).expect(404, "Not Found\n").expectField(allowed, friend)
	})
}

func TestSessionsOfSCSLastFromOneLoopHandlerToTheNext(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		e := newEcosystem(v)
		e.Handle("/count", func(w *server.Response, r *server.Request) error {
			count := e.sessions.GetInt(r.Context(), "count") + 1
			e.sessions.Put(r.Context(), "count", count)
			if count == 2 {
				return server.Error(http.StatusConflict, "saved all the same")
			}
			return w.JSON(http.StatusOK, count)
		})
		v.serveOnLoop(e.Mux)
		v.Client.Jar, _ = cookiejar.New(nil)
		v.get("/count").expect(200, "1").expectField("Content-Type", "application/json")
		v.get("/count").expect(409, "saved all the same\n")
		v.get("/count").expect(200, "3")
	})
}

func TestOTelHTTPTracesLoopHandlersTheirErrorsAndProxiedRequests(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
		upstream, err := proxy.New(proxy.Config{Upstreams: []string{servertest.HTTP(v, server.HandlerFunc(echoOnLoop)).URL}})
		must(v, err)
		e := newEcosystem(v)
		e.Handle("/proxied", upstream.Serve)
		e.Handle("/fail", func(*server.Response, *server.Request) error { return errors.New("as the test wants") })
		e.Handle("/trace", func(w *server.Response, r *server.Request) error {
			return w.Text(http.StatusOK, trace.SpanContextFromContext(r.Context()).TraceID().String())
		})
		v.serveOnLoop(e.Mux)
		const status, sent, received = "http.response.status_code", "http.response.body.size", "http.request.body.size"

		v.get("/trace", "Traceparent", "00-"+traceID+"-00f067aa0ba902b7-01").expect(200, traceID)
		span := e.expectSpan(v, map[attribute.Key]int64{status: 200, sent: int64(len(traceID))})
		equal(v, "the span's trace", span.SpanContext().TraceID().String(), traceID)

		v.get("/fail").expect(500, "Internal Server Error\n")
		e.expectSpan(v, map[attribute.Key]int64{status: 500})

		large := string(noise(1 << 20))
		v.send(v.request("POST", "/proxied", strings.NewReader(large))).expect(200, large)
		e.expectSpan(v, map[attribute.Key]int64{status: 200, sent: 1 << 20, received: 1 << 20})
	})
}

func TestEventsAreNotHeldBackByTheEcosystemsWriters(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		topics, err := server.NewTopics(server.TopicsConfig{})
		must(v, err)
		e := newEcosystem(v)
		e.Handle("/", func(w *server.Response, _ *server.Request) error {
			stream, err := w.Events()
			if err != nil {
				return err
			}
			return errors.Join(stream.Subscribe(topics, "news"), stream.Wait())
		})
		v.serveOnLoop(e.Mux)
		events := v.get("/")
		must(v, topics.Publish("news", []byte("now")))
		events.expectNext("data: now\n\n")
		events.Body.Close()
		e.expectSpan(v, map[attribute.Key]int64{"http.response.status_code": 200})
	})
}

func TestWebSocketsOfEveryKindOpenBehindTheEcosystem(t *testing.T) {
	onLoop, err := websocket.New(websocket.Handler[struct{}]{Subprotocols: []string{subprotocol}, Message: loopEcho})
	must(t, err)
	t.Parallel()
	for name, handler := range map[string]func(*visit) server.HandlerFunc{
		"on the loop": func(*visit) server.HandlerFunc { return onLoop },
		"mounted":     func(*visit) server.HandlerFunc { return server.FromHTTP(coderEcho(make(chan error, 1))) },
		"proxied": func(v *visit) server.HandlerFunc {
			upstream, err := proxy.New(proxy.Config{Upstreams: []string{servertest.HTTP(v, onLoop).URL}})
			must(v, err)
			return upstream.Serve
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, http1Wires, func(v *visit) {
				e := newEcosystem(v)
				e.Handle("/", handler(v))
				v.serveOnLoop(e.Mux)
				v.converseAndClose(v.dialWebSocket())
				e.expectSpan(v, nil)
			})
		})
	}
}
