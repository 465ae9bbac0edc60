package handoff

import "github.com/rota/rota/internal/loop/buffer"

// Inbox is bytes from a loop that goroutines read. The loop bounds it, by ceasing to put.
type Inbox struct {
	// Emptied is called on a reader's goroutine, and must not block.
	Emptied func()

	monitor
	data    *buffer.Bytes
	read    int
	end     error
	watched bool
}

// Put adds a copy of p, and returns how much has been put since the box was last empty.
// If that is least or more, the next Read to leave or find it empty calls Emptied.
func (in *Inbox) Put(p []byte, least int) (filled int) {
	in.change(func() {
		if in.err == nil && in.end == nil && len(p) > 0 {
			in.data = buffer.Append(in.data, p)
		}
		filled = in.data.Len()
		in.watched = in.watched || filled >= least
	})
	return filled
}

// End makes Read return err after the last byte. Only the first call counts.
func (in *Inbox) End(err error) {
	in.change(func() {
		if in.end == nil {
			in.end = err
		}
	})
}

// Withdraw empties the box, and returns what Read would have given.
func (in *Inbox) Withdraw() (unread []byte) {
	in.change(func() {
		if in.data != nil && in.err == nil {
			unread = in.data.B[in.read:] // so the buffer does not go back to its pool
		}
		in.data, in.read = nil, 0
	})
	return unread
}

// Read blocks until there are bytes.
func (in *Inbox) Read(p []byte) (n int, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for {
		if err := in.failure(); err != nil || len(p) == 0 {
			return 0, err
		}
		if in.data != nil {
			n = copy(p, in.data.B[in.read:])
			in.read += n
			if in.read < in.data.Len() {
				return n, nil
			}
			in.data.Put()
			in.data, in.read = nil, 0
		}
		if in.watched {
			in.watched = false
			in.Emptied()
		}
		switch {
		case n > 0:
			return n, nil
		case in.end != nil:
			return 0, in.end
		}
		in.wait()
	}
}
