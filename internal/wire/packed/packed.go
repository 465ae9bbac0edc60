// Package packed writes and reads records of unsigned varints and of byte strings, each with its length before it.
// A reader ignores what follows the fields that it knows, so a later release can add fields at the end.
package packed

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrMalformed never quotes the record, which may hold keys.
var ErrMalformed = errors.New("a malformed record")

// AppendNumbers appends numbers that are not negative.
func AppendNumbers[N ~int | ~int64 | ~uint8 | ~uint32](b []byte, numbers ...N) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

// AppendBools appends each as the number 0 or 1.
func AppendBools(b []byte, values ...bool) []byte {
	for _, value := range values {
		b = append(b, 0)
		if value {
			b[len(b)-1] = 1
		}
	}
	return b
}

// AppendStrings appends each with its length.
func AppendStrings[S string | []byte](b []byte, strings ...S) []byte {
	for _, s := range strings {
		b = append(AppendNumbers(b, len(s)), s...)
	}
	return b
}

// Reader reads the fields of Rest in order. Once Err is set, it gives zeros.
type Reader struct {
	Rest []byte
	Err  error
}

func (r *Reader) upTo(most uint64) uint64 {
	n, size := binary.Uvarint(r.Rest)
	if size <= 0 || n > most {
		r.Rest, r.Err = nil, ErrMalformed
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Int reads a number.
func (r *Reader) Int() int { return int(r.upTo(math.MaxInt)) }

// Int64 reads a number.
func (r *Reader) Int64() int64 { return int64(r.upTo(math.MaxInt64)) }

// Bool reads 0 or 1.
func (r *Reader) Bool() bool { return r.upTo(1) == 1 }

// Count reads the number of things that follow, each of a byte or more.
func (r *Reader) Count() int {
	n := r.Int()
	if n > len(r.Rest) {
		r.Rest, r.Err = nil, ErrMalformed
		return 0
	}
	return n
}

// Bytes reads a string, which stays part of the record. An empty one is nil.
func (r *Reader) Bytes() (s []byte) {
	if n := r.Count(); n > 0 {
		s, r.Rest = r.Rest[:n:n], r.Rest[n:]
	}
	return s
}
