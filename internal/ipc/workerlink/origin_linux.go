package workerlink

import (
	"encoding/json"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/shm"
)

// BinaryFD is where a worker has its own binary, if it was run through that descriptor.
const BinaryFD = shm.InheritedFD + 1

// ProcsVariable is how the primary gives a worker its share of the processors.
const ProcsVariable = "GOMAXPROCS"

// Origin is what a worker restores, in order to be as the service was first started. It is the value of [Mark].
type Origin struct {
	Name      string  `json:"name"` // that ps shows
	Umask     int     `json:"umask"`
	Share     string  `json:"share"`           // the value that the primary gave ProcsVariable
	OwnProcs  *string `json:"procs,omitempty"` // the service's own value, if it has one
	ThroughFD bool    `json:"through_fd,omitempty"`
}

// Variables returns the entries that a worker's environment needs.
func (o Origin) Variables() []string {
	text, _ := json.Marshal(o) // none of its fields can fail
	return []string{Mark + "=" + string(text), ProcsVariable + "=" + o.Share}
}

// restoreOrigin must run on the main thread, as init does.
func restoreOrigin(mark string) {
	var o Origin
	if json.Unmarshal([]byte(mark), &o) != nil {
		return // an older primary sends only "1"
	}
	unix.Umask(o.Umask)
	// The runtime has read the share by now, and child processes must not inherit it.
	if os.Getenv(ProcsVariable) == o.Share {
		os.Unsetenv(ProcsVariable)
		if o.OwnProcs != nil {
			os.Setenv(ProcsVariable, *o.OwnProcs)
		}
	}
	if o.ThroughFD {
		unix.Close(BinaryFD)
	}
	if name, err := unix.BytePtrFromString(o.Name); err == nil {
		_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(name)), 0) // it cannot fail
	}
}
