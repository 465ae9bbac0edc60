package proxy

import (
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/outbound"
)

// gRPC's status codes.
const grpcCancelled, grpcDeadlineExceeded = "1", "4"

// timerSlack is how early an upstream's coarse timer may fire.
const timerSlack = 5 * time.Millisecond

var grpcUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

func isGRPC(contentType string) bool {
	return contentType == "application/grpc" || strings.HasPrefix(contentType, "application/grpc+") || strings.HasPrefix(contentType, "application/grpc;")
}

// endCancelledRPC gives the client the status that the upstream's reset stands for. A 502 would
// tell it to retry, and would count against an upstream that has only kept to the client's deadline.
func (f *forwarding) endCancelledRPC() {
	status, w := grpcCancelled, f.in.Response
	if f.deadlinePassed() {
		status = grpcDeadlineExceeded
	}
	if w.Committed {
		w.Trailer.Set("Grpc-Status", status)
		return
	}
	w.Header.Set("Content-Type", "application/grpc")
	w.Header.Set("Grpc-Status", status)
}

// deadlinePassed goes by the timeout that the upstream was given, which OnRequest may have changed.
func (f *forwarding) deadlinePassed() bool {
	for _, field := range f.call.Request.Fields {
		if last := len(field.Value) - 1; last > 0 && outbound.Is(field.Name, "grpc-timeout") {
			count, err := strconv.ParseInt(field.Value[:last], 10, 64)
			unit := grpcUnits[field.Value[last]]
			return err == nil && unit > 0 && int64((f.in.Core.Clock()-f.began+timerSlack)/unit) >= count
		}
	}
	return false
}
