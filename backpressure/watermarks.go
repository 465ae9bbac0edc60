package backpressure

import (
	"errors"
	"fmt"

	"github.com/rota/rota/internal/setting"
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

// WithDefaults returns w with its zero fields filled in, or what is wrong with it.
func (w Watermarks) WithDefaults() (Watermarks, error) {
	var problems setting.Problems
	setting.Default(&problems, "Watermarks.High", &w.High, 64<<10)
	setting.Default(&problems, "Watermarks.Low", &w.Low, w.High/4)
	setting.Default(&problems, "Watermarks.Max", &w.Max, max(16<<20, 2*w.High))
	if w.Low >= w.High {
		problems.Add(fmt.Errorf("Watermarks.Low is %d: it must be below High, %d", w.Low, w.High))
	}
	if w.Max < w.High {
		problems.Add(fmt.Errorf("Watermarks.Max is %d: it must be at least High, %d", w.Max, w.High))
	}
	return w, problems.Err()
}
