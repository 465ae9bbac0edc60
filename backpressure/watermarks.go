package backpressure

import (
	"errors"

	"github.com/rota/rota/internal/base/setting"
)

// ErrOverflow means that a producer kept writing, after it was told to stop,
// until it reached [Watermarks.Max].
var ErrOverflow = errors.New("backpressure: buffer overflow: the producer did not wait for drain")

// Watermarks bounds a queue, in bytes unless it is a [Buffer] of other values. A zero field takes its default.
type Watermarks struct {
	// High is the level at which a write tells its caller to stop. The default is 64 KiB.
	High int
	// Low is the level at which drain follows. The default is a quarter of High.
	Low int
	// Max is the level at which writes that ignored High fail with [ErrOverflow].
	// A producer that waits for drain never meets it, however large its writes.
	// The default is 16 MiB, or twice High if that is more.
	Max int
}

func (w Watermarks) withDefaults() (Watermarks, error) {
	var problems setting.Problems
	setting.Watermarks(&problems, &w.High, &w.Low, &w.Max)
	return w, problems.Err()
}
