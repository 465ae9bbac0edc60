package main

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// parsedFlag is a flag that a function reads. Its help states its default.
type parsedFlag[T any] struct {
	value *T
	kind  string
	parse func(string) (T, error)
}

func parsed[T any](value *T, kind string, parse func(string) (T, error)) parsedFlag[T] {
	return parsedFlag[T]{value, kind, parse}
}

func (f parsedFlag[T]) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	return err
}

func (parsedFlag[T]) String() string { return "" }
func (f parsedFlag[T]) Type() string { return f.kind }

// optional is for a flag whose zero differs from its absence.
func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}
}

func normalized(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), "")) }

// A comma may only set off thousands, so that "1,5k" is refused and not misread.
var quantityForm = regexp.MustCompile(`^([1-9]\d{0,2}(?:[,_]\d{3})+|\d*\.?\d+)([kmg]?)$`)

// quantity reads "250", "10,000" or "1.5k".
func quantity(text string) (float64, bool) {
	parts := quantityForm.FindStringSubmatch(normalized(text))
	if parts == nil {
		return 0, false
	}
	exponent := map[string]string{"k": "e3", "m": "e6", "g": "e9"}[parts[2]]
	n, err := strconv.ParseFloat(strings.NewReplacer(",", "", "_", "").Replace(parts[1])+exponent, 64)
	return n, err == nil
}

func wholeNumber[N int | int64](text string) (N, error) {
	n, ok := quantity(text)
	if !ok || n < 1 || n > math.MaxInt64/2 || float64(N(n)) != n {
		return 0, errors.New("write a whole number above zero, such as 64 or 10k")
	}
	return N(n), nil
}

func requestRate(text string) (float64, error) {
	n, ok := quantity(strings.TrimSuffix(normalized(text), "/s"))
	if !ok {
		return 0, errors.New("write requests per second, such as 500 or 10k")
	}
	return n, nil
}

func positiveTime(text string) (time.Duration, error) {
	var d duration
	if d.Set(text) != nil || d == 0 {
		return 0, errors.New("write a time above zero, such as 10s, 200ms or 2m")
	}
	return time.Duration(d), nil
}

// latencyLimit wants a unit: "50" means milliseconds to most people, and as seconds it would let anything pass.
func latencyLimit(text string) (time.Duration, error) {
	d, err := positiveTime(text)
	if err != nil || !strings.ContainsFunc(text, unicode.IsLetter) {
		return 0, errors.New("write a time with its unit, such as 50ms")
	}
	return d, nil
}

// percentage returns a part of 1. It wants the sign, without which "0.5" could be either of two shares.
func percentage(text string) (float64, error) {
	number, signed := strings.CutSuffix(normalized(text), "%")
	n, err := strconv.ParseFloat(number, 64)
	if err != nil || strings.Trim(number, "0123456789.") != "" || !signed && n != 0 {
		return 0, errors.New("write a percentage with its sign, such as 0.5% or 10%")
	}
	return n / 100, nil
}

// fileName refuses what an unset variable leaves behind: nothing, or the next flag.
func fileName[S ~string](text string) (S, error) {
	if strings.TrimSpace(text) == "" || strings.HasPrefix(text, "-") {
		return "", errors.New("name a file")
	}
	return S(text), nil
}
