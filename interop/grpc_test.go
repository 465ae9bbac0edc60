package interop_test

import (
	"context"
	"errors"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

// healthService is grpc-go's server on a NetListener, and a client of it.
type healthService struct {
	*rig.Rig
	healthpb.HealthClient
	conn   *grpc.ClientConn
	health *health.Server
	drain  func()       // begins the graceful stop of both servers
	wait   func() error // for both
}

func onEachHealthService(t *testing.T, test func(*healthService)) {
	t.Parallel()
	cert := certs.New(t, "localhost")
	for name, side := range map[string]struct {
		server, client credentials.TransportCredentials
	}{
		"plain": {insecure.NewCredentials(), insecure.NewCredentials()},
		"TLS":   {credentials.NewTLS(cert.Server()), credentials.NewTLS(cert.Client())},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Real(t, func(r *rig.Rig) { test(startHealthService(r, side.server, side.client)) })
		})
	}
}

func startHealthService(r *rig.Rig, serverSide, clientSide credentials.TransportCredentials) *healthService {
	srv := server.New(server.Config{Workers: 2, Driver: reactor.Driver(r.Driver), Logger: r.Logger})
	ln := srv.NetListener(servertest.AnyPort)
	rpc, s := grpc.NewServer(grpc.Creds(serverSide)), &healthService{Rig: r, health: health.NewServer(), wait: srv.Wait}
	healthpb.RegisterHealthServer(rpc, s.health)
	served := make(chan error, 1)
	go func() { served <- rpc.Serve(ln) }()

	ctx, drain := context.WithCancel(context.Background())
	s.drain = drain
	context.AfterFunc(ctx, rpc.GracefulStop)
	r.Cleanup(func() {
		drain()
		r.Must(srv.Wait())
		// Rota may stop first, and close the listener.
		if err := rig.Receive(r, served); err != nil && !errors.Is(err, net.ErrClosed) {
			r.Errorf("Serve returned %v", err)
		}
	})
	r.Must(srv.Start(ctx))

	var err error
	s.conn, err = grpc.NewClient("passthrough:///"+ln.Addr().String(), grpc.WithTransportCredentials(clientSide), grpc.WithNoProxy())
	r.Must(err)
	r.Cleanup(func() { s.conn.Close() })
	s.HealthClient = healthpb.NewHealthClient(s.conn)
	return s
}

// watch returns a function that expects the stream's next status.
func (s *healthService) watch(ctx context.Context) (expect func(healthpb.HealthCheckResponse_ServingStatus)) {
	s.Helper()
	stream, err := s.Watch(ctx, &healthpb.HealthCheckRequest{})
	s.Must(err)
	return func(want healthpb.HealthCheckResponse_ServingStatus) {
		s.Helper()
		update, err := stream.Recv()
		s.Must(err)
		equal(s, "the status", update.GetStatus(), want)
	}
}

func TestGRPCAnswersUnaryCalls(t *testing.T) {
	onEachHealthService(t, func(s *healthService) {
		answer, err := s.Check(patient(s.T), &healthpb.HealthCheckRequest{})
		s.Must(err)
		equal(s, "the status", answer.GetStatus(), healthpb.HealthCheckResponse_SERVING)
		_, err = s.Check(patient(s.T), &healthpb.HealthCheckRequest{Service: string(make([]byte, 1<<20))})
		equal(s, "the code for a large, unknown name", status.Code(err), codes.NotFound)
	})
}

func TestGRPCStreamGoesOnThroughAGracefulStop(t *testing.T) {
	onEachHealthService(t, func(s *healthService) {
		ctx, leave := context.WithCancel(patient(s.T))
		defer leave()
		expect := s.watch(ctx)
		expect(healthpb.HealthCheckResponse_SERVING)

		s.drain()
		equal(s, "GOAWAY arrived", s.conn.WaitForStateChange(ctx, connectivity.Ready), true)
		s.health.Shutdown()
		expect(healthpb.HealthCheckResponse_NOT_SERVING)
		leave()
		s.Must(s.wait())
	})
}
