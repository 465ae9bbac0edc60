package shm

import (
	"testing"
	"unsafe"
)

// Packages semaphore and ratelimit test what is kept here, and cmd/rota does so with real processes.

func TestLayoutThatReleasesShareDoesNotChange(t *testing.T) {
	var h header
	var e entry
	var c cell
	for i, at := range [][2]uintptr{
		{unsafe.Offsetof(h.secret), 8}, {unsafe.Offsetof(h.areas), 24}, {unsafe.Offsetof(h.members), 32}, {unsafe.Offsetof(h.directory), 32 + 16*4096},
		{unsafe.Offsetof(e.kind), 32}, {unsafe.Offsetof(e.offset), 40}, {unsafe.Offsetof(e.settings), 56}, {unsafe.Sizeof(e), 88},
		{unsafe.Offsetof(c.key), 8}, {unsafe.Offsetof(c.held), 16}, {unsafe.Offsetof(c.wants), 24}, {unsafe.Offsetof(c.rung), 48},
		{unsafe.Sizeof(c), 64}, {unsafe.Sizeof(bucket{}), 64 << 10},
	} {
		if at[0] != at[1] {
			t.Errorf("figure %d is %d, want %d", i, at[0], at[1])
		}
	}
}
