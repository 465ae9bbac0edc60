//go:build !(amd64 || arm64) || !gc

package coro

func locked() bool { return lockedByTrace() }
