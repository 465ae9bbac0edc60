// Package shm is the memory that the processes of one service share, in which their limits are kept.
//
// The primary makes one [Region], and each worker inherits it. A process can be killed or suspended
// between any two instructions, so taking from a limit needs no lock, and whatever a process holds
// is in cells of its own, which the primary clears when it reaps it.
//
// Processes of different releases share a region, so its layout never changes. A new
// layout for a limit is a new [Kind].
package shm

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/keyhash"
)

const (
	magic      = 0x726f74612f763100 // "rota/v1"
	maxMembers = 4096
	maxAreas   = 4096
	// alignment is a multiple of every page size.
	alignment = 64 << 10
)

// header is the start of a region.
type header struct {
	magic   uint64
	secret  keyhash.Secret
	areas   atomic.Int64 // how much of the directory is complete
	members [maxMembers]member
	// directory only grows, under the file's lock.
	directory [maxAreas]entry
}

// member is a process. The first is the primary.
type member struct {
	release atomic.Int64  // grows at each reload; 0 until the process serves, and once the service is stopping
	bell    atomic.Uint64 // names the socket that wakes it, or is 0
}

// Region is one process's view of the shared memory. It is safe from any goroutine.
type Region struct {
	file   *os.File
	header *header
	self   int
	epoch  time.Time // when the system's monotonic clock was zero
	bell   bell

	mu     sync.Mutex // with the file's lock, which does not keep out this process's own goroutines
	opened map[areaID]*Area
	joined map[int]bool // the members that the primary has handed out
}

var current atomic.Pointer[Region]

// Current returns the region of this process's service. It is nil outside process mode,
// in a primary until it starts, and in a worker that was given none.
func Current() *Region { return current.Load() }

// Offer makes a primary's [Current] region. That stays nil if the system forbids it, as a seccomp filter can.
func Offer() {
	if Current() != nil {
		return
	}
	r, err := Create()
	if err != nil {
		errNoRegion = err
	}
	current.Store(r)
}

// File returns what a worker inherits.
func (r *Region) File() *os.File { return r.file }

// Secret returns the key with which all members hash.
func (r *Region) Secret() keyhash.Secret { return r.header.secret }

// Epoch returns a time from which all members measure alike.
func (r *Region) Epoch() time.Time { return r.epoch }

func (r *Region) now() int64 { return int64(time.Since(r.epoch)) }

// Join reserves a member's number for a worker that the primary is about to start.
func (r *Region) Join() (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for number := 1; number < maxMembers; number++ {
		if !r.joined[number] {
			r.joined[number] = true
			return number, nil
		}
	}
	return 0, fmt.Errorf("a service can have at most %d processes", maxMembers)
}

// Activate notes that a member has begun to serve or, with a release of 0, that it is to stop.
// The settings of the highest release that has done so hold for all.
func (r *Region) Activate(number int, release int64) { r.header.members[number].release.Store(release) }

// Leave returns all that a member held. Its process must have ended.
func (r *Region) Leave(number int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.header.areas.Load() {
		e := &r.header.directory[i]
		if e.kind != countsKind {
			continue
		}
		a, err := r.mapArea(e)
		if err != nil {
			return err // its number stays taken, with its cells
		}
		clearCells(Slice[bucket](a), number)
	}
	r.header.members[number].release.Store(0)
	r.header.members[number].bell.Store(0)
	delete(r.joined, number)
	return nil
}
