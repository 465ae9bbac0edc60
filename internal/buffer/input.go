package buffer

// keptInput is the most that an empty Input keeps for its next use.
const keptInput = 4 << 10

// Input is received bytes that wait, in one piece, to be parsed. Its zero value is empty.
//
// A slice of Bytes stays intact until Recycle, whatever is added or skipped, so
// a handler can hold a frame across an await while more input arrives.
type Input struct {
	pooled *Bytes
	data   []byte // a prefix of pooled's capacity
	start  int
	lent   bool // somebody may hold a slice of data
}

// Len returns the number of unread bytes.
func (in *Input) Len() int { return len(in.data) - in.start }

// Cap returns the memory held.
func (in *Input) Cap() int { return cap(in.data) }

// Bytes lends the unread bytes.
func (in *Input) Bytes() []byte {
	in.lent = true
	return in.data[in.start:len(in.data):len(in.data)]
}

// Skip marks n bytes as read.
func (in *Input) Skip(n int) { in.start += n }

// Add appends a copy of p.
func (in *Input) Add(p []byte) {
	if len(p) > cap(in.data)-len(in.data) {
		in.makeRoom(len(p))
	}
	in.data = append(in.data, p...)
}

func (in *Input) makeRoom(n int) {
	unread, old := in.data[in.start:], in.pooled
	// Moving no more than was consumed keeps the total work linear.
	if !in.lent && len(unread)+n <= cap(in.data) && len(unread) <= in.start {
		in.data, in.start = append(in.data[:0], unread...), 0
		return
	}
	in.pooled = Get(len(unread) + n)
	in.data, in.start = append(in.pooled.B, unread...), 0
	if old != nil && !in.lent {
		old.Put()
	}
	in.lent = false
}

// Recycle ends every loan, and gives back a large buffer if it is empty.
func (in *Input) Recycle() {
	if in.lent = false; in.Len() > 0 {
		return
	}
	in.data, in.start = in.data[:0], 0
	if cap(in.data) > keptInput {
		in.pooled.Put()
		*in = Input{}
	}
}
