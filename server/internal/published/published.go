// Package published keeps the frames that are made of one published message, so that its subscribers share them.
package published

import (
	"sync/atomic"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/session"
)

// SharedSize is the size from which connections' outputs refer to one frame. A smaller one is
// cheaper to copy, as it then leaves in one piece with its neighbours.
const SharedSize = buffer.ChunkSize

// Frames has one message's frame for each kind of subscriber. It is safe from any goroutine.
// Its zero value is empty, and a nil one keeps nothing.
type Frames struct{ newest atomic.Pointer[entry] }

type entry struct {
	kind, frame any
	older       *entry
}

// Frame returns the frame of this kind, and calls build if there is none yet. No loop waits
// for another: two that ask at the same moment may both build it, and then both get the same one.
func Frame[K comparable, F any](all *Frames, kind K, build func() (*F, error)) (*F, error) {
	if all == nil {
		return build()
	}
	var built *F
	for {
		newest := all.newest.Load()
		for e := newest; e != nil; e = e.older {
			if other, ok := e.kind.(K); ok && other == kind {
				return e.frame.(*F), nil
			}
		}
		if built == nil {
			var err error
			if built, err = build(); err != nil {
				return nil, err
			}
		} else if all.newest.CompareAndSwap(newest, &entry{kind, built, newest}) {
			return built, nil
		}
	}
}

// Write queues frame on c. It is loop-only, and never awaits.
func Write(c *reactor.Conn, frame *buffer.Shared) (err error) {
	if len(frame.Bytes()) < SharedSize {
		_, err = c.Write(frame.Bytes())
	} else {
		_, err = session.Sockets.QueueShared(c, frame)
	}
	return err
}
