package e2e

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// vice is what a client does once, after some number of bytes.
type vice int

const (
	virtuous vice = iota
	dawdles       // for less than any timeout, so it is still owed everything
	freezes       // for longer than every timeout
	hangsUp
	resets
)

const dawdle = 200 * time.Millisecond

// wire is a connection with a vice. One goroutine may read it while another writes.
type wire struct {
	rig.Client
	vice      vice
	freeze    time.Duration
	fragments *rand.Rand   // cuts writes up; may be nil
	left      atomic.Int64 // bytes until the vice
	indulged  atomic.Bool
	thaw      atomic.Pointer[time.Time]
}

func (w *wire) Read(p []byte) (int, error) { return w.move(w.Client.Read, p) }

func (w *wire) Write(p []byte) (sent int, err error) {
	for sent < len(p) && err == nil {
		piece := p[sent:]
		if w.fragments != nil {
			piece = piece[:1+upTo(w.fragments, len(piece)-1)]
		}
		var n int
		n, err = w.move(w.Client.Write, piece)
		sent += n
	}
	return sent, err
}

func (w *wire) move(transfer func([]byte) (int, error), p []byte) (int, error) {
	if left := w.left.Load(); left > 0 {
		p = p[:min(int64(len(p)), left)]
	} else if w.vice != virtuous && !w.indulged.Swap(true) {
		w.indulge()
	}
	if thaw := w.thaw.Load(); thaw != nil {
		time.Sleep(time.Until(*thaw))
	}
	n, err := transfer(p)
	w.left.Add(-int64(n))
	return n, err
}

func (w *wire) indulge() {
	switch w.vice {
	case dawdles:
		w.thaw.Store(new(time.Now().Add(dawdle)))
	case freezes:
		w.thaw.Store(new(time.Now().Add(w.freeze)))
	case resets:
		_ = w.Client.(interface{ SetLinger(int) error }).SetLinger(0) // it may have been reset already
		w.Close()
	case hangsUp, virtuous:
		w.Close()
	}
}

// guilty reports whether the client has given the server cause to cut it off.
func (w *wire) guilty() bool { return w.indulged.Load() && w.vice != dawdles }
