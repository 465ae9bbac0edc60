// Package signals keeps a signal from ending the process.
package signals

import (
	"os"
	"os/signal"
	"time"
)

// Catch is [signal.Notify], unless the program ignores the signal. To ignore it here
// would be simpler, but child processes inherit that. It reports whether to call [signal.Stop].
func Catch(c chan<- os.Signal, s os.Signal) bool {
	if signal.Ignored(s) || inBubble() {
		return false
	}
	signal.Notify(c, s)
	return true
}

// inBubble reports whether the caller is under testing/synctest, where package signal must not start its
// goroutines. Only there does the clock have no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore that reading
}
