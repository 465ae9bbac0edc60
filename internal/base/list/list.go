// Package list has the two queues that Rota's hot paths need: neither
// allocates in a steady state, and both are ready at their zero value.
package list

// Node is a place in a [List], usually embedded in the value it points to.
type Node[T any] struct {
	next, prev *Node[T]
	Value      T
}

// Linked reports whether n is in a list.
func (n *Node[T]) Linked() bool { return n.next != nil }

// Next returns the node after n, which must be in a list. The first follows the last.
func (n *Node[T]) Next() *Node[T] { return n.next }

// List is an intrusive first-in first-out list with O(1) removal.
type List[T any] struct{ head *Node[T] }

// Front returns the oldest node, or nil.
func (l *List[T]) Front() *Node[T] { return l.head }

// PushBack appends n, which must not be in a list.
func (l *List[T]) PushBack(n *Node[T]) {
	if l.head == nil {
		n.next, n.prev, l.head = n, n, n
		return
	}
	n.next, n.prev = l.head, l.head.prev
	n.prev.next, l.head.prev = n, n
}

// Remove takes n out of l. It does nothing if n is in no list.
func (l *List[T]) Remove(n *Node[T]) {
	switch {
	case n.next == nil:
		return
	case n.next == n:
		l.head = nil
	case l.head == n:
		l.head = n.next
	}
	n.prev.next, n.next.prev = n.next, n.prev
	n.next, n.prev = nil, nil
}

// PopFront removes and returns the oldest node, or nil.
func (l *List[T]) PopFront() *Node[T] {
	n := l.head
	if n != nil {
		l.Remove(n)
	}
	return n
}

// Values returns a snapshot, oldest first, so that the caller may change l while walking it.
func (l *List[T]) Values() []T {
	var values []T
	for n := l.head; n != nil; {
		values = append(values, n.Value)
		n = n.next
		if n == l.head {
			break
		}
	}
	return values
}
