package reactor_test

import (
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

func TestPostedWritesKeepEachGoroutinesOrder(t *testing.T) {
	const writers, writes = 4, 250
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		results := make(chan error, writers)
		for id := range byte(writers) {
			go func() {
				var err error
				for record := []byte{id, 0}; record[1] < writes; record[1]++ {
					err = errors.Join(err, p.PostWrite(record, nil))
				}
				results <- err
			}()
		}
		var next [writers]byte
		for range writers * writes {
			var record [2]byte
			_, err := io.ReadFull(client, record[:])
			if w.Must(err); record[1] != next[record[0]] {
				w.Fatalf("got %v, want the number %d", record, next[record[0]])
			}
			next[record[0]]++
		}
		for range writers {
			w.Must(rig.Receive(w, results))
		}
	})
}

func TestPosterThatWaitsForDoneIsPacedByThePeer(t *testing.T) {
	const piece = 256 << 10
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		var posted atomic.Int64
		data, result := payload()[:plenty], make(chan error, 1)
		go func() {
			defer close(result)
			done := make(chan error, 1)
			for chunk := range slices.Chunk(data, piece) {
				err := p.PostWrite(chunk, func(err error) {
					if err == nil && p.Buffered() >= 64<<10 {
						err = errors.New("done came while the output was full")
					}
					done <- err
				})
				if err == nil {
					err = <-done
				}
				if posted.Add(piece); err != nil {
					result <- err
					return
				}
			}
		}()
		if w.settle(); posted.Load() == plenty {
			w.Error("everything was taken, though the peer read nothing")
		}
		w.wantBytes(client, data)
		w.Must(rig.Receive(w, result))
	})
}

func TestPostedWritesAreAnsweredInOrderAfterDrain(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		w.write(p, payload()[:plenty])
		answers := make(chan int, 100)
		for i := range cap(answers) {
			w.Must(p.PostWrite(nil, func(error) { answers <- i }))
		}
		w.wantBytes(client, payload()[:plenty])
		for want := range cap(answers) {
			if got := rig.Receive(w, answers); got != want {
				w.Fatalf("answer %d came in place of %d", got, want)
			}
		}
	})
}

func TestPostedWritesAreBoundedInNumberAndSize(t *testing.T) {
	cfg := reactor.Config{MaxPosted: 8, Watermarks: backpressure.Watermarks{High: 1000, Max: 4000}}
	each(t, cfg, func(w *world) {
		for size, want := range map[int]int{1: 8, 3000: 2} {
			p, _ := w.accept(echo)
			resume, taken, done := w.stall(), 0, make(chan error, 100)
			var err error
			for err == nil && taken < cap(done) {
				if err = p.PostWrite(payload()[:size], func(err error) { done <- err }); err == nil {
					taken++
				}
			}
			resume()
			if w.wantErr(err, scheduler.ErrQueueFull); taken != want {
				w.Errorf("%d writes of %d bytes were taken, want %d", taken, size, want)
			}
			for range taken {
				_ = rig.Receive(w, done) // the large ones overflow
			}
		}
	})
}

func TestEmptyPostsCannotPileUpBehindAStalledPeer(t *testing.T) {
	const posts = 70_000
	onVirtualTime(t, reactor.Config{MaxPosted: 2 * posts}, func(w *world) {
		p, _ := w.accept(echo)
		w.write(p, payload()[:1<<20])
		answers := 0
		for range posts {
			w.Must(p.PostWrite(nil, func(error) { answers++ }))
		}
		w.wantClosed(p, backpressure.ErrOverflow)
		if w.stop(); answers != posts {
			w.Errorf("%d of %d posts were answered", answers, posts)
		}
	})
}

func TestWriteAfterCloseNeverReachesTheDescriptorsNextOwner(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		old, oldClient := w.accept(echo)
		w.Must(oldClient.Close())
		w.wantClosed(old, nil)
		_, client := w.accept(echo) // the same steps get the same numbers

		done := make(chan error, 2)
		w.Must(old.PostWrite([]byte("stale"), func(err error) { done <- err }))
		w.wantErr(rig.Receive(w, done), reactor.ErrClosed)
		w.wantEcho(client)
		if w.stop(); len(done) > 0 {
			w.Error("the write failed twice")
		}
		w.wantErr(old.PostWrite(nil, nil), scheduler.ErrClosed)
	})
}

func TestWriteDoesNotOvertakeTheSameGoroutinesPostedWrite(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		queued := make(chan struct{})
		w.Must(p.Loop().Post(func() { <-queued }))
		for _, letter := range []byte("AbCDefG") {
			if letter < 'a' {
				w.Must(p.PostWrite([]byte{letter}, nil))
			} else {
				_, err := p.Write([]byte{letter})
				w.Must(err)
			}
		}
		close(queued)
		got := make([]byte, 7)
		if _, err := io.ReadFull(client, got); string(got) != "AbCDefG" {
			w.Errorf("got %q, %v", got, err)
		}
	})
}
