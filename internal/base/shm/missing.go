package shm

import (
	"errors"
	"log/slog"
	"sync"
)

// unshared is what a worker without a region has yet to say.
var unshared struct {
	sync.Mutex
	first string // the name of the first limit that wanted one
	log   *slog.Logger
	said  bool
}

// Want notes a limit that would be kept in a region, if there were one.
func Want(name string) {
	unshared.Lock()
	defer unshared.Unlock()
	if unshared.first == "" {
		unshared.first = name
	}
	warnOnce()
}

// WarnIfMissing has a process without a region say so, once a limit wants one.
func WarnIfMissing(log *slog.Logger) {
	unshared.Lock()
	defer unshared.Unlock()
	unshared.log = log
	warnOnce()
}

func warnOnce() {
	if Current() != nil || unshared.said || unshared.first == "" || unshared.log == nil {
		return
	}
	unshared.said = true
	unshared.log.Warn("rates and shared semaphores count in each process apart until the service is restarted",
		"cause", errNoRegion, "first", unshared.first)
}

var errNoRegion = errors.New("the primary offers no shared memory: it is of an older release, or could make none")
