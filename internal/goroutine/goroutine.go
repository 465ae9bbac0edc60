// Package goroutine tells goroutines apart, which Go offers no cheap way to do.
package goroutine

import (
	"bytes"
	"runtime"
)

// Number returns the one at the head of the caller's stack trace. It costs microseconds.
func Number() string {
	var head [40]byte // "goroutine 7 [running]:"
	return string(bytes.Fields(head[:runtime.Stack(head[:], false)])[1])
}
