//go:build (amd64 || arm64) && gc

package coro

import (
	"runtime"
	"slices"
	"unsafe"
)

// goroutineWords is the start of the runtime's record of a goroutine, which is longer.
type goroutineWords [40]uintptr

// currentGoroutine returns the caller's record.
func currentGoroutine() unsafe.Pointer

// lockWord is the index of the word that names the thread which a goroutine is locked to, or -1.
// Go has no call that asks, and every switch must, so the word is found by watching it change.
var lockWord = findLockWord()

func findLockWord() (index int) {
	index = -1
	unlocked(func() {
		words := (*goroutineWords)(currentGoroutine())
		before := *words
		runtime.LockOSThread()
		during := *words
		runtime.UnlockOSThread()
		for i := range words {
			// An earlier word names the thread that it runs on, which is the same.
			if before[i] == 0 && during[i] != 0 && words[i] == 0 && slices.Contains(during[:i], during[i]) {
				index = i
				return
			}
		}
	})
	return index
}

// Locked reports whether the caller is locked to its thread.
func Locked() bool {
	if lockWord < 0 {
		return lockedByTrace()
	}
	return (*goroutineWords)(currentGoroutine())[lockWord] != 0
}
