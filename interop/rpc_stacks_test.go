package interop_test

// This file puts grpc-go and connect-go behind the types of rpc_test.go.

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
	"github.com/rota/rota/server/servertest"
)

const wordsService = "interop.Words"

func (k kind) path() string { return "/" + wordsService + "/" + k.name }

// rpcSite is a running service, and a client of it.
type rpcSite struct {
	*testing.T
	srv     *server.Server
	stop    func()
	address string
	tls     *tls.Config // nil for cleartext
	call    func(context.Context, kind) talk
}

func onEachRPCStack(t *testing.T, cfg server.Config, answer answerer, test func(*rpcSite)) {
	t.Parallel()
	for name, stack := range map[string]rpcStack{
		"grpc-go":                   {grpcHandler, dialGRPC},
		"grpc-go to connect-go":     {connectHandler, dialGRPC},
		"connect-go":                {connectHandler, dialConnect()},
		"connect-go, speaking gRPC": {connectHandler, dialConnect(connect.WithGRPC())},
	} {
		for _, wire := range []string{"TLS", "cleartext", "TLS, through the proxy"} {
			t.Run(name+"/"+wire, func(t *testing.T) {
				t.Parallel()
				h := stack.handler(answer)
				handler := server.FromHTTP(h)
				if strings.HasSuffix(wire, "proxy") {
					handler = proxy.To("h2c://" + serveElsewhere(t, h))
				}
				s := startRPCSite(t, cfg, handler, wire != "cleartext")
				s.call = stack.dial(s)
				test(s)
			})
		}
	}
}

// serveElsewhere serves h with grpc-go's own transport, or else with net/http, and returns the address.
func serveElsewhere(t *testing.T, h http.Handler) string {
	std := httptest.NewUnstartedServer(h)
	if rpc, ok := h.(*grpc.Server); ok {
		go func() { _ = rpc.Serve(std.Listener) }() // it ends with Stop
		t.Cleanup(rpc.Stop)
	} else {
		std.Config.Protocols = new(http.Protocols)
		std.Config.Protocols.SetHTTP1(true)
		std.Config.Protocols.SetUnencryptedHTTP2(true)
		std.Start()
		t.Cleanup(std.Close)
	}
	return std.Listener.Addr().String()
}

func startRPCSite(t *testing.T, cfg server.Config, h server.Handler, secure bool) *rpcSite {
	cfg.Workers, cfg.CleartextHTTP2, cfg.Logger, cfg.DrainTimeout = 1, true, rig.WithLogs(t).Logger, 10*time.Second
	cfg.NeverShed = []string{"/"} // the machine may be busy
	ctx, stop := context.WithCancel(context.Background())
	s, cert := &rpcSite{T: t, srv: server.New(cfg), stop: stop}, certs.New(t, "localhost")
	ln := s.srv.HTTP(servertest.AnyPort, h)
	if secure {
		ln, s.tls = s.srv.HTTPS(servertest.AnyPort, h, cert.Server()), cert.Client()
	}
	must(t, s.srv.Start(ctx))
	t.Cleanup(func() {
		stop()
		must(t, s.srv.Wait())
	})
	s.address = ln.Addr().String()
	return s
}

func talkOn(send, receive func(any) error) talk {
	return talk{
		say: func(text string) error { return send(wrapperspb.String(text)) },
		hear: func() (string, error) {
			heard := new(word)
			err := receive(heard)
			return heard.GetValue(), asStatus(err)
		},
	}
}

func asStatus(err error) error {
	if failure, ok := errors.AsType[*connect.Error](err); ok && !errors.Is(err, io.EOF) {
		return status.Error(codes.Code(failure.Code()), failure.Message())
	}
	return err
}

func grpcHandler(answer answerer) http.Handler {
	service := grpc.ServiceDesc{ServiceName: wordsService}
	for _, k := range kinds {
		service.Streams = append(service.Streams, grpc.StreamDesc{
			StreamName: k.name, ClientStreams: k.clientMany, ServerStreams: k.serverMany,
			Handler: func(_ any, stream grpc.ServerStream) error {
				t := talkOn(stream.SendMsg, stream.RecvMsg)
				from, _ := peer.FromContext(stream.Context())
				t.peer = from.Addr.String()
				return answer(stream.Context(), k, t)
			},
		})
	}
	rpc := grpc.NewServer()
	rpc.RegisterService(&service, nil)
	return rpc
}

func dialGRPC(s *rpcSite) func(context.Context, kind) talk {
	security := insecure.NewCredentials()
	if s.tls != nil {
		security = credentials.NewTLS(s.tls)
	}
	conn, err := grpc.NewClient("passthrough:///"+s.address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	must(s, err)
	s.Cleanup(func() { conn.Close() })
	return func(ctx context.Context, k kind) talk {
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: k.clientMany, ServerStreams: k.serverMany}, k.path())
		if err != nil {
			return failedTalk(err)
		}
		t := talkOn(stream.SendMsg, stream.RecvMsg)
		t.finish = func() { _ = stream.CloseSend() } // it never fails
		return t
	}
}

func failedTalk(err error) talk {
	t := talkOn(func(any) error { return err }, func(any) error { return err })
	t.finish = func() {}
	return t
}

// hearOnce is hear for a side that is sent one message.
func hearOnce(get func() (string, error)) func() (string, error) {
	heard := false
	return func() (string, error) {
		if heard {
			return "", io.EOF
		}
		heard = true
		return get()
	}
}

func connectHandler(answer answerer) http.Handler {
	serve := func(ctx context.Context, k kind, t talk, from connect.Peer) error {
		t.peer = from.Addr
		err := answer(ctx, k, t)
		if failure, ok := status.FromError(err); ok && err != nil {
			return connect.NewError(connect.Code(failure.Code()), errors.New(failure.Message()))
		}
		return err
	}
	hearRequest := func(r *connect.Request[word]) func() (string, error) {
		return hearOnce(func() (string, error) { return r.Msg.GetValue(), nil })
	}
	serveOne := func(ctx context.Context, k kind, hear func() (string, error), from connect.Peer) (*connect.Response[word], error) {
		reply := new(word)
		say := func(text string) error { reply.Value = text; return nil }
		if err := serve(ctx, k, talk{say: say, hear: hear}, from); err != nil {
			return nil, err
		}
		return connect.NewResponse(reply), nil
	}
	mux := http.NewServeMux()
	mux.Handle(unary.path(), connect.NewUnaryHandler(unary.path(), func(ctx context.Context, r *connect.Request[word]) (*connect.Response[word], error) {
		return serveOne(ctx, unary, hearRequest(r), r.Peer())
	}))
	mux.Handle(clientStream.path(), connect.NewClientStreamHandler(clientStream.path(), func(ctx context.Context, in *connect.ClientStream[word]) (*connect.Response[word], error) {
		return serveOne(ctx, clientStream, talkOn(nil, in.Conn().Receive).hear, in.Peer())
	}))
	mux.Handle(serverStream.path(), connect.NewServerStreamHandler(serverStream.path(), func(ctx context.Context, r *connect.Request[word], out *connect.ServerStream[word]) error {
		return serve(ctx, serverStream, talk{say: talkOn(out.Conn().Send, nil).say, hear: hearRequest(r)}, r.Peer())
	}))
	mux.Handle(bidiStream.path(), connect.NewBidiStreamHandler(bidiStream.path(), func(ctx context.Context, both *connect.BidiStream[word, word]) error {
		return serve(ctx, bidiStream, talkOn(both.Conn().Send, both.Conn().Receive), both.Peer())
	}))
	return mux
}

func dialConnect(options ...connect.ClientOption) func(*rpcSite) func(context.Context, kind) talk {
	return func(s *rpcSite) func(context.Context, kind) talk {
		transport, url := &http.Transport{TLSClientConfig: s.tls, Protocols: new(http.Protocols)}, "https://"+s.address
		transport.Protocols.SetHTTP2(true)
		if s.tls == nil {
			url = "http://" + s.address
			transport.Protocols.SetUnencryptedHTTP2(true)
		}
		s.Cleanup(transport.CloseIdleConnections)
		return func(ctx context.Context, k kind) talk {
			client := connect.NewClient[word, word](&http.Client{Transport: transport}, url+k.path(), options...)
			if k == unary {
				return connectUnary(ctx, client)
			}
			return connectStream(ctx, client.CallBidiStream(ctx)) // the three streaming kinds are the same on the wire
		}
	}
}

func connectUnary(ctx context.Context, client *wordClient) talk {
	request := new(word)
	return talk{
		say: func(text string) error { request.Value = text; return nil }, finish: func() {},
		hear: hearOnce(func() (string, error) {
			response, err := client.CallUnary(ctx, connect.NewRequest(request))
			if err != nil {
				return "", asStatus(err)
			}
			return response.Msg.GetValue(), nil
		}),
	}
}

func connectStream(ctx context.Context, stream *connect.BidiStreamForClient[word, word]) talk {
	conn, err := stream.Conn()
	if err != nil {
		return failedTalk(err)
	}
	t := talkOn(conn.Send, conn.Receive)
	t.finish = sync.OnceFunc(func() { _ = conn.CloseRequest() }) // hear gives the cause of a failure
	context.AfterFunc(ctx, t.finish)                             // net/http's client does not watch the context while it waits for a word
	return t
}
