// Package hrtimer is a timer for delays of microseconds. On Linux, Go's own timers
// fire up to a millisecond late in a process that has nothing else to do.
package hrtimer
