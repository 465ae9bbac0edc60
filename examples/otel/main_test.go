package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/rota/rota/examples/internal/serve"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

const (
	callerSpan = "00f067aa0ba902b7"
	serverSpan = "GET /orders/{id}"
)

// service is the example with its spans in memory, and a few more routes.
type service struct {
	*rig.Rig
	url   string
	spans *tracetest.InMemoryExporter
}

func eachDriver(t *testing.T, test func(*service)) {
	rig.Real(t, func(r *rig.Rig) {
		spans, std := tracetest.NewInMemoryExporter(), http.NewServeMux()
		mux := routes(sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans)), slog.New(server.NewLogHandler(r.Logger.Handler())))
		mux.Handle("/error", func(*server.Response, *server.Request) error { return errors.New("broken") })
		mux.Handle("/panic", func(*server.Response, *server.Request) error { panic("boom") })
		mux.Mount("/std/", std)
		std.Handle("/std/{id}", http.NotFoundHandler())
		test(&service{r, "http://" + serve.HTTP(r, mux).String(), spans})
	})
}

func traceID(n int) string { return fmt.Sprintf("%032x", n+1) }

// get sends request n, which has a trace and an id of its own.
func (s *service) get(path string, n int) {
	request, err := http.NewRequest(http.MethodGet, s.url+path, nil)
	if err != nil {
		s.Error(err)
		return
	}
	request.Close = true
	request.Header.Set("Traceparent", "00-"+traceID(n)+"-"+callerSpan+"-01")
	request.Header.Set("X-Request-Id", fmt.Sprint(n))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.Error(err)
		return
	}
	response.Body.Close()
}

// trace returns the spans of request n by name.
func (s *service) trace(n int) map[string]tracetest.SpanStub {
	named := map[string]tracetest.SpanStub{}
	for _, span := range s.spans.GetSpans() {
		if span.SpanContext.TraceID().String() == traceID(n) {
			named[span.Name] = span
		}
	}
	return named
}

func TestConcurrentRequestsKeepTheirOwnSpansAndLogLines(t *testing.T) {
	const requests = 40
	parents := map[string]string{"reserve": serverSpan, "confirm": "reserve", "query": serverSpan, "audit": serverSpan}
	eachDriver(t, func(s *service) {
		var clients sync.WaitGroup
		for n := range requests {
			clients.Go(func() { s.get("/orders/7", n) })
		}
		clients.Wait()
		s.Eventually("every span has ended", func() bool { return len(s.spans.GetSpans()) == requests*(1+len(parents)) })

		for n := range requests {
			spans := s.trace(n)
			if root := spans[serverSpan]; root.Parent.SpanID().String() != callerSpan || root.SpanKind != trace.SpanKindServer {
				s.Errorf("request %d: the server span is %+v", n, root)
			}
			for child, parent := range parents {
				if got := spans[child].Parent; !got.IsValid() || !got.Equal(spans[parent].SpanContext) {
					s.Errorf("request %d: %s is not a child of %s", n, child, parent)
				}
			}
			ids := fmt.Sprintf("request_id=%d trace_id=%s\n", n, traceID(n))
			s.Eventually("its lines are written", func() bool { return strings.Count(s.Logged(), ids) >= 4 })
			if lines := strings.Count(s.Logged(), ids); lines != 4 {
				s.Errorf("%d lines end in %q: want three of the handler's and the access line", lines, ids)
			}
		}
	})
}

func TestServerSpanHasTheRouteAndTheStatusThatTheClientGot(t *testing.T) {
	eachDriver(t, func(s *service) {
		for n, want := range []struct {
			path, name string
			status     int
			code       codes.Code
		}{
			{"/orders/7", serverSpan, 200, codes.Unset},
			{"/orders/x", serverSpan, 400, codes.Unset},
			{"/missing", "HTTP", 404, codes.Unset},
			{"/error", "GET /error", 500, codes.Error},
			{"/panic", "GET /panic", 500, codes.Error},
			{"/std/7", "GET /std/{id}", 404, codes.Unset},
		} {
			s.get(want.path, n)
			s.Eventually(want.name+" has ended", func() bool { return s.trace(n)[want.name].Name != "" })
			span := s.trace(n)[want.name]
			if !slices.Contains(span.Attributes, semconv.HTTPResponseStatusCode(want.status)) || span.Status.Code != want.code {
				s.Errorf("%s has the status %v and %v", want.path, span.Status, span.Attributes)
			}
		}
	})
}
