// Package setting fills in config structs from environment variables and defaults,
// and names the fields and variables that make no sense.
package setting

import (
	"errors"
	"fmt"
)

// Problems collects what is wrong with a config, so that all of it is reported at once.
type Problems struct{ errs []error }

// Add records err unless it is nil.
func (p *Problems) Add(err error) {
	if err != nil {
		p.errs = append(p.errs, err)
	}
}

// Err returns every problem, or nil.
func (p *Problems) Err() error { return errors.Join(p.errs...) }

// Default replaces a zero field with fallback and reports a negative one.
func Default[T ~int | ~int64](p *Problems, name string, field *T, fallback T) {
	if *field < 0 {
		p.Add(fmt.Errorf("%s is %v: it must be positive, or zero for the default", name, *field))
	}
	if *field <= 0 {
		*field = fallback
	}
}

// AtMost reports a value above limit. related names any other fields that the value or the limit may come from.
func AtMost(p *Problems, name string, value, limit int, related ...string) {
	if value > limit {
		p.Add(Blame(fmt.Errorf("%s is %d: it must be at most %d", name, value, limit), append(related, name)...))
	}
}

// Growable is a blank first field that makes a config incomparable, so that a later release can add fields of any type.
type Growable [0]func()
