package reactor

// LeaveRoomForChildren takes all but n of the places for children, until restore is called.
func LeaveRoomForChildren(n int64) (restore func()) {
	children.Add(maxChildren - n)
	return func() { children.Add(n - maxChildren) }
}
