package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// inTask runs fn on the site's worker, and returns its error.
func (s *tlsSite) inTask(ctx context.Context, fn func(*scheduler.Task, *reactor.Loop) error) error {
	loop, result := s.srv.Workers()[0].Loop(), make(chan error, 1)
	s.onLoop(func() {
		scheduler.Go(ctx, loop.Loop, func(t *scheduler.Task) (bool, error) { return true, fn(t, loop) }).
			OnSettled(func(_ bool, err error) { result <- err })
	})
	return rig.Receive(s, result)
}

func TestDialledTLSStreamCarriesBothWaysAndHalfCloses(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var echo *cluster.Listener
		s := tlsStart(r, server.Config{}, func(s *tlsSite, cfg *tls.Config) {
			echo = s.srv.TLS("127.0.0.1:0", tcpHandler{Frame: tcpEcho}, cfg)
		})
		var got []byte
		s.Must(s.inTask(r.Context(), func(t *scheduler.Task, loop *reactor.Loop) error {
			// Without a ServerName, the address is what the certificate must have.
			far, err := loop.DialStreamTLS(t, echo.Addr().String(), &tls.Config{RootCAs: s.cert.Pool})
			if err != nil {
				return err
			}
			if !far.Conn().TLS().HandshakeComplete {
				return errors.New("the handshake is not over")
			}
			sent := scheduler.Go(t.Context(), t.Loop(), func(t *scheduler.Task) (bool, error) {
				return true, backpressure.Pipe(t, backpressure.FromSeq(slices.Values([][]byte{[]byte(httpPayload())})), far)
			})
			err = backpressure.Pipe(t, far, backpressure.SinkFunc[[]byte](func(_ *scheduler.Task, p []byte) error {
				got = append(got, p...)
				return nil
			}))
			_, sendErr := sent.Await(t)
			return errors.Join(err, sendErr)
		}))
		s.equal("echo", string(got), httpPayload())
	})
}

func TestDialTLSRefusesACertificateThatIsUntrustedOrForAnotherName(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tlsStart(r, server.Config{}, nil)
		for _, cfg := range []*tls.Config{nil, {RootCAs: s.cert.Pool, ServerName: "other"}} {
			err := s.inTask(r.Context(), func(t *scheduler.Task, loop *reactor.Loop) error {
				_, err := loop.DialTLS(t.Context(), s.ln.Addr().String(), cfg, nil).Await(t)
				return err
			})
			if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
				r.Errorf("got %v", err)
			}
		}
	})
}

func TestDialTLSToASilentPeerEndsWithItsContextOrItsTimeout(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		var silent *cluster.Listener
		closed := make(chan error, 1)
		s := tlsStart(r, server.Config{}, func(s *tlsSite, _ *tls.Config) {
			silent = s.srv.TCP("127.0.0.1:0", tcpHandler{
				Frame: func(*tcpConn, []byte) error { return nil },
				Close: func(*tcpConn, error) { closed <- io.EOF },
			})
		})
		for patience, want := range map[time.Duration]error{time.Second: context.DeadlineExceeded, time.Hour: reactor.ErrHandshakeTimeout} {
			ctx, cancel := context.WithTimeout(r.Context(), patience)
			began := time.Now()
			s.wantErr(s.inTask(ctx, func(t *scheduler.Task, loop *reactor.Loop) error {
				_, err := loop.DialStreamTLS(t, silent.Addr().String(), s.cert.Client())
				return err
			}), want)
			s.wantErr(rig.Receive(r, closed), io.EOF)
			(&tcpServer{Rig: r}).expectAbout(began, min(patience, 10*time.Second))
			cancel()
		}
	})
}
