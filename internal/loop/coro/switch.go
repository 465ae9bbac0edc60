package coro

import "runtime"

// Switch calls fn, which makes or switches to a coroutine of [iter.Pull], even if the caller is
// locked to its thread. A panic or a [runtime.Goexit] in fn reaches the caller.
func Switch(fn func()) {
	if !Locked() {
		fn()
		return
	}
	var recovered any
	returned := false
	unlocked(func() {
		defer func() { recovered = recover() }()
		fn()
		returned = true
	})
	switch {
	case recovered != nil:
		panic(recovered)
	case !returned:
		runtime.Goexit()
	}
}
