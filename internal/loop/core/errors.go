package core

import (
	"errors"
	"fmt"
)

// Matching returns an error that errors.Is matches with both kind and cause.
func Matching(kind, cause error) error {
	if errors.Is(cause, kind) {
		return cause
	}
	return fmt.Errorf("%w: %w", kind, cause)
}
