package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// maxListed keeps a report on a large service to a screen.
const maxListed = 4

// printable keeps text from a service from steering a terminal, or from forging a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

type printableError struct{ error }

func (e printableError) Error() string { return printable(e.error.Error()) }
func (e printableError) Unwrap() error { return e.error }

// brief keeps two or three digits.
func brief(d time.Duration) string {
	unit := time.Microsecond
	for d >= 200*unit && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}

// threeDigits rounds down, so that a percentile is never more than the slowest request took.
func threeDigits(d time.Duration) string {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Truncate(unit).String()
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*min(share, 1)) }

func mebibytes[N number](bytes N) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

func counted[N number](n N, noun string) string {
	text := fmt.Sprintf("%.0f %s", float64(n), noun)
	switch {
	case strings.HasPrefix(text, "1 "):
		return text
	case strings.HasSuffix(text, "s"):
		return text + "es"
	}
	return text + "s"
}

// listed describes the first few items.
func listed[T any](items []T, describe func(T) string) []string {
	if len(items) <= maxListed {
		return each(items, describe)
	}
	return slices.Concat(each(items[:maxListed], describe), []string{fmt.Sprintf("There are %d more like these.", len(items)-maxListed)})
}
