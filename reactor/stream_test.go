package reactor_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// stream returns an accepted connection as a stream, and its peer.
func (w *world) stream() (s *reactor.Stream, peer rig.Client) {
	p, peer := w.accept(reactor.Funcs{})
	w.do(func() { s = p.Stream() })
	return s, peer
}

func pipe(from backpressure.Source[[]byte], to backpressure.Sink[[]byte]) func(*scheduler.Task) error {
	return func(t *scheduler.Task) error { return backpressure.Pipe(t, from, to) }
}

func TestStreamEchoesAndPausesForASlowReader(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		s, peer := w.stream()
		data := payload()[:map[bool]int{true: 2 << 20, false: 32 << 20}[w.Simulated()]]
		piped, sent := w.task(pipe(s, s)), sendAll(peer, data)
		w.settle()
		if used, _ := backpressure.MemoryUse(); used > 1<<20 || len(sent) > 0 {
			w.Errorf("%d bytes are held for a peer that does not read; its write returned: %v", used, len(sent) > 0)
		}
		w.wantBytes(peer, data)
		w.wantEOF(peer)
		w.Must(errors.Join(rig.Receive(w, piped), rig.Receive(w, sent)))
		if used, _ := backpressure.MemoryUse(); used > 0 {
			w.Errorf("%d bytes are still counted", used)
		}
	})
}

// This peer writes everything before it reads.
func TestStreamReadsWhileItsOutputIsFull(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		s, peer := w.stream()
		data, received := payload()[:plenty], 0
		count := backpressure.SinkFunc[[]byte](func(_ *scheduler.Task, p []byte) error { received += len(p); return nil })
		writing, reading := w.task(pipe(backpressure.FromReader(bytes.NewReader(data), nil), s)), w.task(pipe(s, count))
		w.Must(rig.Receive(w, sendAll(peer, data)))
		w.wantBytes(peer, data)
		w.wantEOF(peer)
		if w.Must(errors.Join(rig.Receive(w, writing), rig.Receive(w, reading))); received != plenty {
			w.Errorf("%d bytes arrived", received)
		}
	})
}

func TestStreamKeepsInputThatCameBeforeItClosed(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		s, peer := w.stream()
		w.Must(rig.Receive(w, w.task(func(t *scheduler.Task) error { return s.End(t, nil) })))
		w.wantEOF(peer)
		w.Must(rig.Receive(w, sendAll(peer, []byte("late"))))
		w.settle()
		var got bytes.Buffer
		if w.Must(rig.Receive(w, w.task(pipe(s, backpressure.FromWriter(&got, nil))))); got.String() != "late" {
			w.Errorf("got %q", &got)
		}
	})
}

func TestStreamReportsOutputThatWasLost(t *testing.T) {
	each(t, reactor.Config{WriteTimeout: brief}, func(w *world) {
		s, peer := w.stream()
		w.wantErr(rig.Receive(w, w.task(func(t *scheduler.Task) error {
			return errors.Join(s.Send(t, payload()[:plenty]), s.End(t, nil))
		})), reactor.ErrWriteTimeout)
		w.wantReset(peer)
	})
}

func TestStreamSurvivesAReadTimeoutAndAbortsForACause(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		s, peer := w.stream()
		w.wantErr(rig.Receive(w, w.task(func(t *scheduler.Task) error {
			s.Conn().SetReadTimeout(brief)
			_, err := s.Next(t)
			return err
		})), reactor.ErrReadTimeout)
		w.send(peer, "x")
		refuse := backpressure.SinkFunc[[]byte](func(*scheduler.Task, []byte) error { return io.ErrShortWrite })
		w.wantErr(rig.Receive(w, w.task(pipe(s, refuse))), io.ErrShortWrite)
		w.wantReset(peer)
	})
}

func TestCancelledDialStreamLeavesNothingOpen(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		address := w.serve(anyPort, echo).Addr().String()
		w.wantErr(rig.Receive(w, w.task(func(t *scheduler.Task) error {
			ctx, cancel := context.WithCancel(t.Context())
			w.loop.NextTick(cancel)
			return t.With(ctx, func() error {
				_, err := w.loop.DialStream(t, address)
				return err
			})
		})), context.Canceled)
		w.settle()
		w.Eventually("the loop is empty", w.empty)
	})
}

func TestFilesAreStreams(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		from, to, data := filepath.Join(w.TempDir(), "from"), filepath.Join(w.TempDir(), "to"), payload()[:300_000]
		copyFile := func(t *scheduler.Task) error {
			source, err := reactor.OpenFile(t, from)
			if err != nil {
				return err
			}
			sink, err := reactor.CreateFile(t, to)
			if err != nil {
				source.Stop(t, err)
				return err
			}
			return backpressure.Pipe(t, source, sink)
		}
		w.wantErr(rig.Receive(w, w.task(copyFile)), fs.ErrNotExist)
		w.Must(os.WriteFile(from, data, 0o600))
		w.Must(rig.Receive(w, w.task(copyFile)))
		if got, err := os.ReadFile(to); err != nil || !bytes.Equal(got, data) {
			w.Errorf("the copy has %d of %d bytes: %v", len(got), len(data), err)
		}
	})
}

func TestStreamSendsMoreThanTheBudgetAndIsThenClosed(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		w.Must(backpressure.SetMemoryBudget(1 << 20))
		defer func() { w.Must(backpressure.SetMemoryBudget(0)) }()
		s, peer := w.stream()
		sent := w.task(func(t *scheduler.Task) error {
			defer s.Close()
			return s.Send(t, payload()[:plenty])
		})
		w.wantBytes(peer, payload()[:plenty])
		w.wantEOF(peer)
		w.Must(rig.Receive(w, sent))
	})
}

func TestConnectionCanBeMadeAStreamFromAnotherGoroutine(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, peer := w.accept(echo)
		s := p.Stream()
		var got bytes.Buffer
		w.settle()
		read := w.task(pipe(s, backpressure.FromWriter(&got, nil)))
		w.Must(errors.Join(rig.Receive(w, sendAll(peer, []byte("streamed"))), rig.Receive(w, read)))
		if s.Close(); got.String() != "streamed" {
			w.Errorf("got %q", &got)
		}
	})
}
