package buffer

// keptInput is the most that an empty Input keeps for its next use.
const keptInput = 4 << 10

// Input is received bytes that wait, in one piece, to be parsed. Its zero value is empty.
//
// A slice of Bytes stays intact until Recycle, whatever is added or skipped, so
// a handler can hold a frame across an await while more input arrives.
type Input struct {
	pooled   *Bytes
	data     []byte // a prefix of pooled's capacity
	start    int
	lent     bool   // somebody may hold a slice of data
	outgrown *Bytes // an earlier buffer that is still on loan
}

// Len returns the number of unread bytes.
func (in *Input) Len() int { return len(in.data) - in.start }

// Cap returns the memory held.
func (in *Input) Cap() int {
	if in.outgrown != nil {
		return cap(in.data) + cap(in.outgrown.B)
	}
	return cap(in.data)
}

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

// Vacant reports whether it is empty, and nothing is on loan from it.
func (in *Input) Vacant() bool { return in.Len() == 0 && !in.lent && in.outgrown == nil }

// Adopt is Add without the copy, for an Input that is vacant. It takes over b.
func (in *Input) Adopt(b *Bytes) {
	if in.pooled != nil {
		in.pooled.Put()
	}
	*in = Input{pooled: b, data: b.B}
	b.B = b.B[:0]
}

func (in *Input) makeRoom(n int) {
	unread := in.data[in.start:]
	// Moving no more than was consumed keeps the total work linear.
	if !in.lent && len(unread)+n <= cap(in.data) && len(unread) <= in.start {
		in.data, in.start = append(in.data[:0], unread...), 0
		return
	}
	// So does spare room: a nearly full buffer would be copied for every few bytes.
	in.move(len(unread) + max(n, len(unread)/4))
}

func (in *Input) move(size int) {
	unread, old := in.data[in.start:], in.pooled
	in.pooled = Get(size)
	in.data, in.start = append(in.pooled.B, unread...), 0
	switch {
	case old == nil:
	case in.lent:
		in.outgrown = old
	default:
		old.Put()
	}
	in.lent = false
}

// Recycle ends every loan, and gives back a large buffer if it is empty or nearly so.
func (in *Input) Recycle() {
	if in.outgrown != nil {
		in.outgrown.Put()
		in.outgrown = nil
	}
	in.lent = false
	if in.Len() > 0 {
		if cap(in.data) > MostPooled && in.Len() < cap(in.data)/16 {
			in.move(in.Len())
		}
		return
	}
	in.data, in.start = in.data[:0], 0
	if cap(in.data) > keptInput {
		in.pooled.Put()
		*in = Input{}
	}
}

// Abandon leaves what is on loan to its borrowers, for good.
func (in *Input) Abandon() {
	unread := in.data[in.start:]
	*in = Input{}
	in.Add(unread)
}
