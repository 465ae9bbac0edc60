package proxy

import "strings"

// gRPC's status codes.
const grpcCancelled, grpcDeadlineExceeded = "1", "4"

func isGRPC(contentType string) bool {
	return contentType == "application/grpc" || strings.HasPrefix(contentType, "application/grpc+") || strings.HasPrefix(contentType, "application/grpc;")
}

// endCancelledRPC gives the client the status that the upstream's reset stands for. A 502 would
// tell it to retry, and would count against an upstream that has only kept to the client's deadline.
func (f *forwarding) endCancelledRPC() {
	status, w := grpcCancelled, f.in.Response
	if f.in.Transport.Header("Grpc-Timeout") != "" {
		status = grpcDeadlineExceeded
	}
	if w.Committed {
		w.Trailer.Set("Grpc-Status", status)
		return
	}
	w.Header.Set("Content-Type", "application/grpc")
	w.Header.Set("Grpc-Status", status)
}
