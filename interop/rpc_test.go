package interop_test

// This file makes the four kinds of call over HTTP/2, for grpc-go's ServeHTTP and for each protocol of connect-go.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
)

// kind is a kind of call, by whether each side sends more than one message.
type kind struct {
	name                   string
	clientMany, serverMany bool
}

var (
	unary        = kind{"Unary", false, false}
	serverStream = kind{"ServerStream", false, true}
	clientStream = kind{"ClientStream", true, false}
	bidiStream   = kind{"BidiStream", true, true}
	kinds        = []kind{unary, serverStream, clientStream, bidiStream}
)

// talk is either side of a call. hear gives io.EOF at a good end, and any other error is a gRPC status.
type talk struct {
	say    func(string) error
	hear   func() (string, error)
	finish func() // the client's
	peer   string // the server's
}

// answerer serves every kind of call.
type answerer func(context.Context, kind, talk) error

// rpcStack is a library's server and its client.
type rpcStack struct {
	handler func(answerer) http.Handler
	dial    func(*rpcSite) func(context.Context, kind) talk
}

// echo sends back each message, or all of them joined if it may send only one.
func echo(_ context.Context, k kind, t talk) error {
	var all strings.Builder
	for {
		heard, err := t.hear()
		switch {
		case errors.Is(err, io.EOF) && k.serverMany:
			return nil
		case errors.Is(err, io.EOF):
			return t.say(all.String())
		case err == nil && k.serverMany:
			err = t.say(heard)
		case err == nil:
			all.WriteString(heard)
		}
		if err != nil {
			return err
		}
	}
}

// open says the first word. A client that may say more is left free to.
func (s *rpcSite) open(ctx context.Context, k kind, first string) talk {
	t := s.call(ctx, k)
	_ = t.say(first) // hear gives the cause of a failure
	if !k.clientMany {
		t.finish()
	}
	return t
}

// hearAll returns the messages joined, and how the call ended.
func (t talk) hearAll() (string, error) {
	var all strings.Builder
	for {
		heard, err := t.hear()
		if errors.Is(err, io.EOF) {
			return all.String(), nil
		} else if err != nil {
			return all.String(), err
		}
		all.WriteString(heard)
	}
}

func TestRPCsCarrySmallAndLargeMessages(t *testing.T) {
	large := fmt.Sprintf("%x", noise(600<<10)) // several windows
	onEachRPCStack(t, server.Config{}, echo, func(s *rpcSite) {
		for _, k := range kinds {
			for _, first := range []string{"", "small", large} {
				call, want := s.open(patient(s.T), k, first), first
				var speaker sync.WaitGroup
				if k.clientMany {
					want += "second" + first
					speaker.Go(func() {
						_, _ = call.say("second"), call.say(first) // a loss shows in the echo
						call.finish()
					})
				}
				if !k.serverMany {
					speaker.Wait()
				}
				got, err := call.hearAll()
				speaker.Wait()
				must(s, err)
				equal(s, k.name, got, want)
			}
		}
	})
}

// Before any message, gRPC's status is all that the response has.
func TestRPCErrorsArriveBeforeOrAfterAMessageWhileTheClientMayStillSpeak(t *testing.T) {
	fail := func(_ context.Context, _ kind, t talk) error {
		if heard, _ := t.hear(); heard != "" {
			_ = t.say(heard) // the client notices a loss
		}
		return status.Error(codes.ResourceExhausted, "no more wörds")
	}
	onEachRPCStack(t, server.Config{}, fail, func(s *rpcSite) {
		for _, k := range kinds {
			for _, first := range []string{"", "first"} {
				if first != "" && !k.serverMany {
					continue
				}
				got, err := s.open(patient(s.T), k, first).hearAll()
				equal(s, k.name+"'s messages", got, first)
				equal(s, k.name+"'s error", fmt.Sprint(err), "rpc error: code = ResourceExhausted desc = no more wörds")
			}
		}
	})
}

func TestRPCCancellationsAndDeadlinesReachTheHandler(t *testing.T) {
	type ending struct {
		hasDeadline chan bool
		ended       chan error
	}
	var calls sync.Map // by the first word
	wait := func(ctx context.Context, _ kind, t talk) error {
		heard, err := t.hear()
		if e, ok := calls.Load(heard); ok {
			_, hasDeadline := ctx.Deadline()
			e.(ending).hasDeadline <- hasDeadline
			<-ctx.Done()
			e.(ending).ended <- ctx.Err()
		}
		<-ctx.Done()
		return errors.Join(err, ctx.Err())
	}
	onEachRPCStack(t, server.Config{}, wait, func(s *rpcSite) {
		for _, k := range kinds {
			name, e := s.Name()+k.name, ending{make(chan bool, 1), make(chan error, 1)}
			calls.Store(name, e)
			ctx, cancel := context.WithCancel(patient(s.T))
			result := make(chan error, 1)
			go func() {
				_, err := s.open(ctx, k, name).hearAll()
				result <- err
			}()
			equal(s, k.name+" has a deadline", rig.Receive(s, e.hasDeadline), true)
			cancel()
			equal(s, k.name+"'s code", status.Code(rig.Receive(s, result)), codes.Canceled)
			equal(s, k.name+"'s context", rig.Receive(s, e.ended), context.Canceled)

			// The stop at the end of the test shows that this handler has returned.
			ctx, cancel = context.WithTimeout(s.Context(), 20*time.Millisecond)
			_, err := s.open(ctx, k, "late").hearAll()
			cancel()
			equal(s, k.name+"'s code at its deadline", status.Code(err), codes.DeadlineExceeded)
		}
	})
}

func TestProxyReportsADeadlineThatTheUpstreamNoticesFirst(t *testing.T) {
	wait := func(ctx context.Context, k kind, t talk) error {
		_, err := t.hear()
		if k == serverStream {
			err = errors.Join(err, t.say("begun"))
		}
		<-ctx.Done()
		return errors.Join(err, ctx.Err())
	}
	s := startRPCSite(t, server.Config{}, proxy.To("h2c://"+serveElsewhere(t, grpcHandler(wait))), false)
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	for _, method := range []string{"Unary", "ServerStream"} {
		const emptyMessage = "\x00\x00\x00\x00\x00"
		request, err := http.NewRequestWithContext(patient(t), http.MethodPost, "http://"+s.address+"/interop.Words/"+method, strings.NewReader(emptyMessage))
		must(t, err)
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "Grpc-Timeout": {"50m"}}
		response, err := transport.RoundTrip(request)
		must(t, err)
		_, err = io.Copy(io.Discard, response.Body)
		must(t, errors.Join(err, response.Body.Close()))
		equal(t, method, fmt.Sprint(response.StatusCode, " ", response.Header.Get("Grpc-Status"), response.Trailer.Get("Grpc-Status")), "200 4")
	}
}

func TestTwoHundredSubscriptionsShareOneConnection(t *testing.T) {
	subscribe := func(ctx context.Context, _ kind, t talk) error {
		_, err := t.hear()
		err = errors.Join(err, t.say(t.peer))
		<-ctx.Done()
		return err
	}
	onEachRPCStack(t, server.Config{}, subscribe, func(s *rpcSite) {
		ctx, peers := patient(s.T), map[string]int{}
		for i := range 200 {
			peer, err := s.open(ctx, []kind{serverStream, bidiStream}[i%2], strconv.Itoa(i)).hear()
			must(s, err)
			peers[peer]++
		}
		equal(s, "connections", len(peers), 1)
	})
}

func TestRPCClientMayPauseForLongerThanTheBodyTimeout(t *testing.T) {
	const timeout = 30 * time.Millisecond
	onEachRPCStack(t, server.Config{BodyTimeout: timeout}, echo, func(s *rpcSite) {
		for _, k := range []kind{clientStream, bidiStream} {
			call := s.open(patient(s.T), k, "a")
			time.Sleep(10 * timeout) // the pause is the point
			_ = call.say("b")        // hear gives the cause of a failure
			call.finish()
			got, err := call.hearAll()
			must(s, err)
			equal(s, k.name, got, "ab")
		}
	})
}

func TestRPCsUnderWayOutlastAGracefulStop(t *testing.T) {
	onEachRPCStack(t, server.Config{}, echo, func(s *rpcSite) {
		call := s.open(patient(s.T), bidiStream, "before")
		_, err := call.hear()
		must(s, err)
		s.stop()
		rig.Receive(s, s.srv.Draining().Done())
		for range 20 { // which gives both GOAWAYs time
			must(s, call.say("during"))
			_, err = call.hear()
			must(s, err)
		}
		call.finish()
		_, err = call.hearAll()
		must(s, errors.Join(err, s.srv.Wait()))
	})
}
