// Package metrics has the meters that loops, requests, pools and semaphores keep, and the snapshot that is read from them.
//
// A reader never needs a loop's help, so every meter can be read while its loop is stuck.
package metrics
