// Package semaphore bounds how much work runs at once, and refuses the excess quickly.
//
//	imports, err := semaphore.New(semaphore.Config{Limit: 8, Queue: 64, Timeout: time.Second})
//	...
//	permit, err := imports.Acquire(task, 1)
//	if err != nil {
//		return err
//	}
//	defer permit.Release()
//
// Waiters are served strictly in order, so a heavy one is not starved by light ones. Once
// waiters keep giving up or overflowing, waits become short, so that permits go to
// callers that can still use them. With no Limit, a semaphore finds one.
//
// One semaphore serves tasks and callbacks on any loop, and plain
// goroutines. [Keyed] gives each client or tenant a limit of its own.
//
// Package server has guards that do this for routes and frames.
package semaphore
