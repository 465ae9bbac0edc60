package shm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"
)

// Kind is the layout of an area.
type Kind int64

// The kinds.
const (
	countsKind Kind = 1
	RatesKind  Kind = 2
)

type areaID [sha256.Size]byte

// entry describes an area in the directory.
type entry struct {
	id           areaID
	kind         Kind
	offset, size int64
	settings     sharedSettings
}

// Area is the memory of one limit. It is all zero at first, and takes room only where it is used.
type Area struct {
	region *Region
	entry  *entry
	memory []byte
	opener Settings                 // those that this process first opened it with
	asked  atomic.Pointer[Settings] // by its latest Change, or nil
}

var errConflict = errors.New("another of that name has other settings: give each a Name of its own")

// Open returns the area that has this kind, name and size in every member.
func (r *Region) Open(kind Kind, name string, size int, own Settings) (*Area, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e, err := r.findOrAdd(sha256.Sum256(fmt.Appendf(nil, "%d %d %s", kind, size, name)), kind, size)
	if err != nil {
		return nil, err
	}
	a, err := r.mapArea(e)
	if err != nil {
		return nil, err
	}
	if a.opener != (Settings{}) && a.opener != own {
		return nil, errConflict
	}
	a.opener = own
	return a, nil
}

func (r *Region) findOrAdd(id areaID, kind Kind, size int) (*entry, error) {
	if a := r.opened[id]; a != nil {
		return a.entry, nil
	}
	if err := r.lock(true); err != nil {
		return nil, err
	}
	defer r.unlock()
	h, end := r.header, int64(unsafe.Sizeof(header{}))
	count := h.areas.Load()
	for i := range count {
		e := &h.directory[i]
		if e.id == id {
			return e, nil
		}
		end = e.offset + e.size
	}
	if count == maxAreas {
		return nil, fmt.Errorf("the service has had %d shared limits since it started: use a keyed one in place of many", maxAreas)
	}
	e := &h.directory[count]
	e.id, e.kind, e.offset, e.size = id, kind, (end+alignment-1)/alignment*alignment, int64(size)
	if err := r.file.Truncate(e.offset + e.size); err != nil {
		return nil, err
	}
	h.areas.Add(1)
	return e, nil
}

// mapArea maps an area for good, as nothing tells when its last user has gone.
func (r *Region) mapArea(e *entry) (*Area, error) {
	if r.opened[e.id] == nil {
		memory, err := r.mmap(e.offset, int(e.size))
		if err != nil {
			return nil, err
		}
		r.opened[e.id] = &Area{region: r, entry: e, memory: memory}
	}
	return r.opened[e.id], nil
}

// Slice returns a's memory as values of T, which must hold no pointer.
func Slice[T any](a *Area) []T { return view[T](a.memory) }

func view[T any](memory []byte) []T {
	first := (*T)(unsafe.Pointer(unsafe.SliceData(memory)))
	return unsafe.Slice(first, uintptr(len(memory))/unsafe.Sizeof(*first))
}
