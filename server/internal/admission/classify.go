package admission

// This file sorts requests into classes.

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/server/internal/route"
)

type priority int8

const (
	shedFirst priority = iota
	normal
	shedLast
	priorities // their number
)

// Marks is the routes that a server's Config sets apart. Every loop reads it.
type Marks struct {
	never       route.Table[struct{}]
	priorities  route.Table[priority]
	prioritized bool
}

// NewMarks takes the patterns of NeverShed, ShedFirst and ShedLast.
func NewMarks(problems *setting.Problems, never, first, last []string) *Marks {
	m := &Marks{prioritized: len(first)+len(last) > 0}
	addAll(problems, "NeverShed", &m.never, never, struct{}{})
	addAll(problems, "ShedFirst", &m.priorities, first, shedFirst)
	addAll(problems, "ShedLast", &m.priorities, last, shedLast)
	return m
}

func addAll[T any](problems *setting.Problems, name string, table *route.Table[T], patterns []string, mark T) {
	for _, pattern := range patterns {
		if err := table.Add(pattern, mark); err != nil {
			problems.Add(fmt.Errorf("%s: %w", name, err))
		}
	}
}

const (
	// maxShapes bounds the classes that clients can cause with their paths.
	maxShapes = 128
	// shapeDepth is how many of a path's segments tell its shape.
	shapeDepth = 4
)

type classKey struct {
	route    *string
	shape    uint64 // 0 for the route as a whole
	priority priority
}

type classTable struct {
	owner  *Controller
	marks  *Marks
	byKey  map[classKey]*class
	shapes int
	seen   [256]uint64 // a shape gets a class when it comes a second time, so that paths made of names take none

	// These spare a run of like requests the look-up.
	lastKey     classKey
	last        *class
	lastRoute   *string
	lastIsExact bool

	never    route.Match[struct{}]
	priority route.Match[priority]
}

func (t *classTable) neverShed(r Request) bool {
	method, host, path := r.Target()
	return t.marks.never.Find(&t.never, method, host, path) == route.Found
}

func (t *classTable) find(r Request, name *string) *class {
	if name != t.lastRoute {
		t.lastRoute, t.lastIsExact = name, name != nil && !strings.HasSuffix(*name, "/") && !strings.HasSuffix(*name, "...}")
	}
	key := classKey{route: name, priority: normal}
	if !t.lastIsExact || t.marks.prioritized {
		t.refine(&key, r)
	}
	if t.last == nil || key != t.lastKey {
		t.lastKey, t.last = t.lookUp(key)
	}
	return t.last
}

func (t *classTable) refine(key *classKey, r Request) {
	method, host, path := r.Target()
	if !t.lastIsExact { // another router may be mounted there
		key.shape = shapeOf(method, path)
	}
	if t.marks.prioritized && t.marks.priorities.Find(&t.priority, method, host, path) == route.Found {
		key.priority = t.priority.Handler
	}
}

// lookUp returns the class for key, or for its route as a whole, and that class's own key.
func (t *classTable) lookUp(key classKey) (classKey, *class) {
	if k := t.byKey[key]; k != nil {
		return key, k
	}
	if key.shape != 0 {
		seen := &t.seen[key.shape>>1%uint64(len(t.seen))]
		if *seen != key.shape || t.shapes >= maxShapes {
			*seen, key.shape = key.shape, 0
			return t.lookUp(key)
		}
		t.shapes++
	}
	k := &class{owner: t.owner, priority: key.priority}
	k.account.Init(&t.owner.group)
	t.byKey[key] = k
	return key, k
}

// mergedRoute stands for all routes in the key of a class that others are merged into.
var mergedRoute = new(string)

// common returns the class that those of one priority are merged into.
func (t *classTable) common(p priority) *class {
	_, k := t.lookUp(classKey{route: mergedRoute, priority: p})
	return k
}

// makeRoom forgets the shapes that are not in use, if no more would fit.
func (t *classTable) makeRoom() {
	if t.shapes < maxShapes {
		return
	}
	for key, k := range t.byKey {
		if key.shape != 0 && !k.listed {
			delete(t.byKey, key)
			t.shapes--
			t.last = nil
		}
	}
}

var shapeSeed = maphash.MakeSeed()

// shapeOf hashes a method and the start of a path, but for the segments that look like IDs. It is never 0.
func shapeOf(method, path []byte) uint64 {
	shape := maphash.Bytes(shapeSeed, method)
	path = bytes.TrimPrefix(path, []byte("/"))
	for depth := 0; depth < shapeDepth && len(path) > 0; depth++ {
		end, isID := 0, false
		for ; end < len(path) && path[end] != '/'; end++ {
			isID = isID || '0' <= path[end] && path[end] <= '9'
		}
		shape *= 31
		if !isID {
			shape += maphash.Bytes(shapeSeed, path[:end])
		}
		path = path[min(end+1, len(path)):]
	}
	return shape | 1
}
