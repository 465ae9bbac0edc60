package interop_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rota/rota/internal/testing/rig"
)

const procedure = "/interop.Words/Say"

type (
	word       = wrapperspb.StringValue
	wordClient = connect.Client[word, word]
)

var (
	connectProtocols = map[string]connect.ClientOption{"connect": connect.WithSendGzip(), "gRPC": connect.WithGRPC(), "gRPC-Web": connect.WithGRPCWeb()}
	errExhausted     = errors.New("no more words")
)

// serveConnect runs test with a client of each protocol.
func (v *visit) serveConnect(h http.Handler, test func(*testing.T, *wordClient)) {
	v.serve(h)
	for name, option := range connectProtocols {
		v.Run(name, func(t *testing.T) { test(t, connect.NewClient[word, word](v.Client, v.URL+procedure, option)) })
	}
}

// serveWords sends the request's word back, then lets end finish the call.
func serveWords(end func(context.Context, *connect.ServerStream[word]) error) http.Handler {
	return connect.NewServerStreamHandler(procedure, func(ctx context.Context, r *connect.Request[word], stream *connect.ServerStream[word]) error {
		if err := stream.Send(r.Msg); err != nil {
			return err
		}
		return end(ctx, stream)
	})
}

// openWords returns a stream whose first word has arrived.
func openWords(ctx context.Context, t *testing.T, client *wordClient) *connect.ServerStreamForClient[word] {
	t.Helper()
	stream, err := client.CallServerStream(ctx, connect.NewRequest(wrapperspb.String("first")))
	must(t, err)
	t.Cleanup(func() { stream.Close() })
	if !stream.Receive() {
		t.Fatalf("the stream ended at once: %v", stream.Err())
	}
	equal(t, "the first word", stream.Msg().GetValue(), "first")
	return stream
}

func TestConnectStreamsFromTheServer(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		more := make(chan struct{}, 1)
		v.serveConnect(serveWords(func(ctx context.Context, stream *connect.ServerStream[word]) error {
			select {
			case <-more:
			case <-ctx.Done():
			}
			stream.ResponseTrailer().Set("Words", "2")
			return stream.Send(wrapperspb.String("second"))
		}), func(t *testing.T, client *wordClient) {
			stream := openWords(v.ctx, t, client)
			more <- struct{}{}
			equal(t, "a second word came", stream.Receive(), true)
			equal(t, "the second word", stream.Msg().GetValue(), "second")
			equal(t, "a third word came", stream.Receive(), false)
			must(t, stream.Err())
			equal(t, "the trailer", stream.ResponseTrailer().Get("Words"), "2")
		})
	})
}

func TestConnectReportsAnErrorInMidStream(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serveConnect(serveWords(func(context.Context, *connect.ServerStream[word]) error {
			return connect.NewError(connect.CodeResourceExhausted, errExhausted)
		}), func(t *testing.T, client *wordClient) {
			stream := openWords(v.ctx, t, client)
			equal(t, "a second word came", stream.Receive(), false)
			expectExhausted(t, stream.Err())
		})
	})
}

func TestConnectReportsAnErrorInPlaceOfAnAnswer(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		v.serveConnect(connect.NewUnaryHandler(procedure, func(context.Context, *connect.Request[word]) (*connect.Response[word], error) {
			return nil, connect.NewError(connect.CodeResourceExhausted, errExhausted)
		}), func(t *testing.T, client *wordClient) {
			_, err := client.CallUnary(v.ctx, connect.NewRequest(wrapperspb.String("first")))
			expectExhausted(t, err)
		})
	})
}

func expectExhausted(t *testing.T, err error) {
	t.Helper()
	if failure, ok := errors.AsType[*connect.Error](err); !ok || failure.Code() != connect.CodeResourceExhausted || failure.Message() != errExhausted.Error() {
		t.Fatalf("got %v, want the handler's error", err)
	}
}

func TestConnectCancellationReachesTheHandler(t *testing.T) {
	onEach(t, allWires, func(v *visit) {
		ended := make(chan error, 1)
		v.serveConnect(serveWords(func(ctx context.Context, _ *connect.ServerStream[word]) error {
			<-ctx.Done()
			ended <- ctx.Err()
			return ctx.Err()
		}), func(t *testing.T, client *wordClient) {
			ctx, cancel := context.WithCancel(v.ctx)
			openWords(ctx, t, client)
			cancel()
			equal(t, "the handler's context", rig.Receive(t, ended), context.Canceled)
		})
	})
}

// connect-go refuses a bidirectional call on HTTP/1.1.
func TestConnectConversesBothWays(t *testing.T) {
	endings := map[string]func(*testing.T, *conversation){
		"the client finishes": func(t *testing.T, c *conversation) {
			must(t, c.CloseRequest())
			_, err := c.Receive()
			equal(t, "the client saw the end", errors.Is(err, io.EOF), true)
			equal(t, "the handler saw the end", errors.Is(rig.Receive(t, c.ended), io.EOF), true)
		},
		"the handler fails": func(t *testing.T, c *conversation) {
			must(t, c.Send(wrapperspb.String("fail")))
			_, err := c.Receive()
			expectExhausted(t, err)
			expectExhausted(t, rig.Receive(t, c.ended))
		},
		"the client cancels": func(t *testing.T, c *conversation) {
			c.cancel()
			_ = c.CloseResponse() // net/http's client is waiting for the next word, and not watching the context
			equal(t, "the handler's error", connect.CodeOf(rig.Receive(t, c.ended)), connect.CodeCanceled)
		},
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			onEach(t, []wire{http2Wire}, func(v *visit) {
				ended := make(chan error, len(connectProtocols))
				v.serveConnect(serveConversations(ended), func(t *testing.T, client *wordClient) { end(t, converse(t, client, ended)) })
			})
		})
	}
}

func serveConversations(ended chan<- error) http.Handler {
	return connect.NewBidiStreamHandler(procedure, func(_ context.Context, stream *connect.BidiStream[word, word]) error {
		err := echoWords(stream)
		if ended <- err; errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}

// echoWords fails when it is told to.
func echoWords(stream *connect.BidiStream[word, word]) error {
	for {
		heard, err := stream.Receive()
		if err != nil {
			return err
		}
		if heard.GetValue() == "fail" {
			return connect.NewError(connect.CodeResourceExhausted, errExhausted)
		}
		if err := stream.Send(heard); err != nil {
			return err
		}
	}
}

type conversation struct {
	*connect.BidiStreamForClient[word, word]
	cancel func()
	ended  <-chan error // how the handler's side did
}

// converse returns a call in which some words have gone there and back.
func converse(t *testing.T, client *wordClient, ended <-chan error) *conversation {
	t.Helper()
	ctx, cancel := context.WithCancel(patient(t))
	stream := client.CallBidiStream(ctx)
	t.Cleanup(func() { _, _ = stream.CloseRequest(), stream.CloseResponse() })
	for _, said := range []string{"one", string(make([]byte, 100<<10)), "three"} {
		must(t, stream.Send(wrapperspb.String(said)))
		heard, err := stream.Receive()
		must(t, err)
		equal(t, "the echo", heard.GetValue(), said)
	}
	return &conversation{stream, cancel, ended}
}
