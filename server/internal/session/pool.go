package session

// Pool is a worker's own pool.
type Pool[T any] []*T

// Get returns nil if there is no spare.
func (s *Pool[T]) Get() (spare *T) {
	if last := len(*s) - 1; last >= 0 {
		spare, (*s)[last] = (*s)[last], nil
		*s = (*s)[:last]
	}
	return spare
}

// Put keeps spare, unless there are enough.
func (s *Pool[T]) Put(spare *T) {
	if len(*s) < maxSpareSessions {
		*s = append(*s, spare)
	}
}
