// Package unary holds the connect-go handler that Rota and net/http both run in the h2connect row.
package unary

import (
	"context"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rota/rota/bench/compare/internal/peer"
)

// Handler greets the name that it is sent.
func Handler() http.Handler {
	return connect.NewUnaryHandler(peer.CallPath,
		func(_ context.Context, name *connect.Request[wrapperspb.StringValue]) (*connect.Response[wrapperspb.StringValue], error) {
			return connect.NewResponse(wrapperspb.String("Hello, " + name.Msg.GetValue() + "!")), nil
		})
}
