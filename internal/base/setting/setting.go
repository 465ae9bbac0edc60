// Package setting fills in the defaults of config structs and names the fields
// that make no sense.
package setting

import (
	"errors"
	"fmt"
	"os"
	"strings"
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

// AtMost reports a value above limit.
func AtMost(p *Problems, name string, value, limit int) {
	if value > limit {
		p.Add(fmt.Errorf("%s is %d: it must be at most %d", name, value, limit))
	}
}

// Switch reads an environment variable that is on or off, or fallback if it is empty.
func Switch(variable string, fallback bool) (bool, error) {
	switch text := os.Getenv(variable); strings.ToLower(strings.TrimSpace(text)) {
	case "":
		return fallback, nil
	case "on", "1", "true", "yes":
		return true, nil
	case "off", "0", "false", "no":
		return false, nil
	default:
		return false, fmt.Errorf("%s is %q: it must be on or off", variable, text)
	}
}

// Growable is a blank first field that makes a config incomparable, so that a later release can add fields of any type.
type Growable [0]func()
