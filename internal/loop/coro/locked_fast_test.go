//go:build (amd64 || arm64) && gc

package coro

import "testing"

func TestLockWordIsFoundInThisVersionOfGo(t *testing.T) {
	if lockWord < 0 {
		t.Error("every switch would read a stack trace")
	}
}
