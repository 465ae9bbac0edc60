// Package scheduler decides what runs when on an event loop. It does no I/O;
// package reactor adds that.
//
// # A turn
//
// A [Loop] repeats six phases until nothing referenced is left:
//
//  1. timers: due timeouts and intervals, equal deadlines in the order they were set.
//  2. pending: deferred results, such as a refused dial.
//  3. idle, prepare: watchers.
//  4. poll: I/O, then functions posted from other goroutines. It sleeps until the
//     nearest timer, or not at all if anything is queued.
//  5. check: immediates, check watchers, then sliced CPU work.
//  6. close: close callbacks, newest first.
//
// After every callback the ticks run, then the microtasks, until both queues
// are empty. The order is that of Node.js, except that a chain which passes both
// 1,000 callbacks and 10 ms is logged and continued on the next turn.
//
// # Futures and tasks
//
// A [Future] is a result that arrives later. A [Task] is straight-line code
// that can await one, while the loop serves others. Between two awaits nothing
// else runs on the loop, so its state needs no lock. A task must not block, and
// must not await while it holds a mutex that another task of its loop may ask for.
//
// Context values follow work: a callback sees, through [Loop.Context], the
// values of the task or callback that scheduled it.
//
// # Long work
//
// A computation that calls [Task.Checkpoint], as [Each] does, is cut into slices
// between polls. One that cannot be cut goes to [Compute], and a call that blocks to [Offload].
//
// # Resources
//
// [Loop.Track] turns on hooks and a list of what is alive, which answers why a loop
// will not exit. Package looptest uses it to fail a test that leaks.
//
// # Goroutines
//
// Everything here is loop-only unless it says otherwise: call it from the loop's
// callbacks and tasks, or before [Loop.Run]. Other goroutines use [Loop.Post].
// If one schedules, stops or settles something all the same, the loop does that for
// it later. If it awaits, it gets an error.
//
// Inside a testing/synctest bubble a loop runs on the bubble's virtual clock.
package scheduler
