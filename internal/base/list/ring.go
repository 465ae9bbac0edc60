package list

// keptSlots is the most an empty ring keeps, so that one burst does not pin memory for good.
const keptSlots = 4096

// Ring is a first-in first-out queue of values.
type Ring[T any] struct {
	slots   []T // the length is zero or a power of two
	head, n int
}

// Len returns the number of queued values.
func (r *Ring[T]) Len() int { return r.n }

// Push appends v.
func (r *Ring[T]) Push(v T) {
	if r.n == len(r.slots) {
		r.grow()
	}
	r.slots[(r.head+r.n)&(len(r.slots)-1)] = v
	r.n++
}

// At returns the value that has i older ones, which must exist.
func (r *Ring[T]) At(i int) T { return r.slots[(r.head+i)&(len(r.slots)-1)] }

// Pop removes the oldest value. The ring must not be empty.
func (r *Ring[T]) Pop() T {
	var zero T
	v := r.slots[r.head]
	r.slots[r.head] = zero
	r.head = (r.head + 1) & (len(r.slots) - 1)
	r.n--
	if r.n == 0 && len(r.slots) > keptSlots {
		*r = Ring[T]{}
	}
	return v
}

// MoveTo appends every value to dst, leaving r empty.
func (r *Ring[T]) MoveTo(dst *Ring[T]) {
	if dst.n == 0 {
		*r, *dst = *dst, *r
	}
	for r.n > 0 {
		dst.Push(r.Pop())
	}
}

func (r *Ring[T]) grow() {
	slots := make([]T, max(8, 2*len(r.slots)))
	n := copy(slots, r.slots[r.head:])
	copy(slots[n:], r.slots[:r.head])
	r.slots, r.head = slots, 0
}
