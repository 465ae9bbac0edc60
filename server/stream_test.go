package server_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

func relay(t *scheduler.Task, from backpressure.Source[[]byte]) backpressure.Source[[]byte] {
	return backpressure.Transform(t, from, backpressure.Stage[[]byte, []byte]{
		Each: func(_ *scheduler.Task, p []byte, emit func([]byte) error) error { return emit(p) },
	})
}

func TestBodiesAreStreams(t *testing.T) {
	httpEach(t, server.Config{MaxBodyBytes: 10}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			return backpressure.Pipe(r.Task(), relay(r.Task(), r.Source()), w.Sink())
		})
		c := s.dial(httpHead("POST /", httpChunked))
		go func() { _, _ = io.WriteString(c, httpChunk(httpPayload())+httpChunk("")) }() // the reply shows a failure
		c.want(200, httpPayload())
		c.wantAlive()
	})
}

func TestFailedPipelineCannotPassForAWholeResponse(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			_ = backpressure.Pipe(r.Task(), r.Source(), w.Sink()) // the point of the test
			return backpressure.Pipe(r.Task(), backpressure.FromReader(strings.NewReader("more"), nil), w.Sink())
		})
		c := s.dial(httpHead("POST /", httpLength(10)) + "half")
		reply := c.head()
		s.wantNext(reply.Body, "half")
		s.Must(c.CloseWrite())
		_, err := io.ReadAll(reply.Body)
		s.wantErr(err, io.ErrUnexpectedEOF)
	})
}

func TestForgottenStageNeverSeesTheNextRequest(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		kept := make(chan []byte, 1)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			taken, settle := scheduler.NewFuture[bool](r.Task().Loop())
			backpressure.Transform(r.Task(), r.Source(), backpressure.Stage[[]byte, int]{
				Each: func(t *scheduler.Task, p []byte, _ func(int) error) error {
					kept <- p
					settle(true, nil)
					return t.Sleep(time.Hour)
				},
			})
			_, err := taken.Await(r.Task())
			return errors.Join(err, httpHello(w, r))
		})
		s.dial(httpPost("/", "1111")).want(200, "hello")
		s.dial(httpPost("/echo", strings.Repeat("2", 500))).want(200, strings.Repeat("2", 500))
		s.equal("what the stage holds", strings.Trim(string(rig.Receive(s, kept)), "1"), "")
	})
}

func TestConnectionIsAStreamOfFrames(t *testing.T) {
	shout := func(t *scheduler.Task, p []byte) ([]byte, error) { return bytes.ToUpper(p), t.Yield() }
	rig.Each(t, func(r *rig.Rig) {
		reasons := make(chan error, 1)
		s := tcpStart(r, server.Config{}, tcpHandler{
			Framing: server.Lines{},
			Open: func(c *tcpConn) error {
				return backpressure.Pipe(c.Task(), backpressure.Map(c.Task(), c.Stream(), 4, shout), c.Stream())
			},
			Close: func(_ *tcpConn, reason error) { reasons <- reason },
		})
		s.reasons = reasons
		c := s.dial()
		c.finish(strings.Repeat("one\ntwo\n", 500))
		c.expectLast(strings.Repeat("ONE\nTWO\n", 500))
		s.expectReason(nil)

		s.dial().finish("cut")
		s.expectReason(io.ErrUnexpectedEOF)
	})
}

func TestFramesThatTheStreamLeftGoToFrame(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		h, late := tcpEchoLines(), make(chan error, 2)
		var stream backpressure.Duplex[[]byte]
		var first []byte
		h.Open = func(c *tcpConn) (err error) {
			stream = c.Stream()
			first, err = stream.Next(c.Task())
			return err
		}
		h.Frame = func(c *tcpConn, frame []byte) error {
			_, err := stream.Next(c.Task())
			late <- err
			return tcpEcho(c, append(bytes.Clone(first), frame...))
		}
		c := tcpServe(r, server.Config{}, h).dial()
		c.send("a\nb\n")
		c.expect("ab\n")
		c.send("c\n")
		c.expect("ac\n")
		if err := rig.Receive(r, late); !errors.Is(err, reactor.ErrClosed) {
			r.Errorf("the stream outlived Open: %v", err)
		}
	})
}

func TestStreamIsIdleOnlyWhenNothingMovesEitherWay(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{IdleTimeout: 3 * time.Second, Frame: tcpEcho, Open: func(c *tcpConn) error {
			stream := c.Stream()
			scheduler.Go(c.Task().Context(), c.Task().Loop(), func(t *scheduler.Task) (_ int, err error) {
				for range 5 {
					err = errors.Join(err, t.Sleep(2*time.Second), stream.Send(t, []byte(".")))
				}
				return 0, err
			})
			_, err := stream.Next(c.Task())
			return err
		}})
		start, c := time.Now(), s.dial()
		c.expect(".")
		s.drain() // which must not cut it short
		c.expectLast("....")
		s.expectAbout(start, 13*time.Second)
		s.expectReason(reactor.ErrReadTimeout)
	})
}

func TestStreamIsNotIdleWhileItsOutputDrainsButIsAfterAHalfClose(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.LengthPrefixed{}, IdleTimeout: time.Second, Frame: tcpEcho, Open: func(c *tcpConn) error {
			stream := c.Stream()
			err := stream.Send(c.Task(), []byte(httpPayload()))
			for err == nil {
				_, err = stream.Next(c.Task())
			}
			return errors.Join(err, c.Task().Sleep(time.Hour))
		}})
		c := s.dial()
		for piece := range slices.Chunk([]byte(prefixed(1<<20)), 64<<10) {
			time.Sleep(250 * time.Millisecond)
			c.expect(string(piece))
		}
		start := time.Now()
		c.finish("")
		s.expectReason(reactor.ErrReadTimeout)
		if took := time.Since(start); took < time.Second || took > 2*time.Second {
			r.Errorf("it took %v", took)
		}
	})
}

func TestCancelledReadOfAWholeBodyIsNeverTakenForItsEnd(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			ctx, cancel := context.WithTimeoutCause(r.Context(), time.Second, io.EOF)
			defer cancel()
			return r.Task().With(ctx, func() error { return httpEcho(w, r) })
		})
		s.equal("status", s.dial(httpHead("POST /", httpLength(10))+"half").reply().StatusCode, 500)
	})
}
