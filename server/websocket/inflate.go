package websocket

// A message stays compressed until its last byte has arrived, so that a connection holds no decompressor
// while it waits, and can move to another process at any point. To find a bad message sooner than that,
// the part that has arrived is inflated now and then, and the result thrown away.

import (
	"bufio"
	"errors"
	"io"
	"sync"

	"github.com/gobwas/ws"
	"github.com/klauspost/compress/flate"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/server/internal/deflate"
)

const (
	// syncTail ends every compressed message, and its sender leaves it out (RFC 7692, section 7.2.1).
	syncTail = "\x00\x00\xff\xff"
	// finalBlock is empty. It makes the decompressor tell a message that ends from one that is cut short.
	finalBlock = "\x01\x00\x00\xff\xff"
	// inflaterSize is about the memory that an inflater holds.
	inflaterSize = 48 << 10
	// inputCost weighs a byte of input against one of output. Input can be slow to read and yield nothing.
	inputCost = 4
	// Each final block costs a copy of the window, so beyond freeRestarts they must yield bytesPerRestart on average.
	freeRestarts, bytesPerRestart = 64, 256
)

var (
	errCorrupt     = &CloseError{int(ws.StatusInvalidFramePayloadData), "the compressed data is not valid"}
	errEmptyBlocks = &CloseError{int(ws.StatusInvalidFramePayloadData), "the compressed data has too many final blocks"}
	errUnfinished  = errors.New("the rest of the message has not arrived")
)

// compressedLimit bounds the compressed form of a message of maxMessage bytes. The fixed code can take 9 bits for a byte.
func compressedLimit(maxMessage int) int { return maxMessage + maxMessage/8 + 64 }

// inflation says what to inflate.
type inflation struct {
	received
	whole, text bool
	limit       int
}

// pacer is told of an inflater's progress, and may await. Its error ends the inflation.
type pacer interface {
	// worked follows work that took as long as compressing this many bytes.
	worked(bytes int) error
	// grow precedes holding this much memory.
	grow(bytes int) error
}

// inflater is borrowed for one pass over a message.
type inflater struct {
	inflation
	pace  pacer
	flate io.ReadCloser
	in    *bufio.Reader // reads from the inflater itself
	read  int           // of the message, and then of syncTail and finalBlock
	out   *buffer.Bytes
}

var inflaters = sync.Pool{New: func() any {
	f := new(inflater)
	f.in = bufio.NewReader(f)
	f.flate = flate.NewReader(f.in)
	return f
}}

// inflate returns a buffer that the caller puts back, even with an error. That is a [*CloseError], unless it is pace's.
func inflate(job inflation, pace pacer) (*buffer.Bytes, error) {
	const usualRatio = 4
	if err := pace.worked(deflate.PieceCost); err != nil { // so that those who wait for their turn hold nothing
		return buffer.Get(0), err
	}
	f := inflaters.Get().(*inflater)
	f.inflation, f.pace, f.read = job, pace, 0
	f.out = buffer.Get(min(usualRatio*job.size(), job.limit, deflate.PieceSize))
	err := f.run()
	out := f.out
	f.inflation, f.pace, f.out = inflation{}, nil, nil
	inflaters.Put(f)
	return out, err
}

func (f *inflater) run() error {
	if f.size() == 0 { // the RFC gives an empty message one byte, but some clients send none
		return nil
	}
	f.in.Reset(f)
	f.restart()
	for checked, restarts := 0, 0; ; {
		n, err := f.next()
		if len(f.out.B) > f.limit {
			return errTooLarge
		}
		if n > 0 && f.read > f.size()+len(syncTail) { // it has taken finalBlock for data
			return errCorrupt
		}
		if f.text {
			size, valid := validText(f.out.B[checked:], false)
			if !valid {
				return errBadText
			}
			checked += size
		}
		switch {
		case err == nil:
		case errors.Is(err, errUnfinished):
			return nil
		case !errors.Is(err, io.EOF):
			return err
		case f.unread() > 0: // more blocks may follow a final one (section 7.2.1)
			restarts++
			if restarts > freeRestarts+len(f.out.B)/bytesPerRestart {
				return errEmptyBlocks
			}
			if err := f.pace.worked(min(len(f.out.B), 1<<maxWindowBits) / deflate.CopyShare); err != nil {
				return err
			}
			f.restart()
		case !f.endsAtBlock():
			return errCorrupt
		case f.whole && f.text && checked < len(f.out.B):
			return errBadText
		default:
			return nil
		}
	}
}

func (f *inflater) restart() {
	_ = f.flate.(flate.Resetter).Reset(f.in, f.out.B) // it cannot fail
}

// next adds a piece to the output.
func (f *inflater) next() (n int, err error) {
	// Past the limit, one byte is enough to tell. It is read aside, so that the buffer need not double for it.
	var probe [1]byte
	room := f.out.B[len(f.out.B):cap(f.out.B)]
	if len(room) > 0 {
		n, err = f.flate.Read(room)
		f.out.B = f.out.B[:len(f.out.B)+n]
	} else if n, err = f.flate.Read(probe[:]); n > 0 {
		if len(f.out.B) >= f.limit {
			return 0, errTooLarge
		}
		if err := f.pace.grow(2*cap(f.out.B) + inflaterSize); err != nil {
			return 0, err
		}
		f.out = buffer.Append(f.out, probe[:])
	}
	if err := f.pace.worked(n / 2); err != nil {
		return 0, err
	}
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	if corrupt || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCorrupt
	}
	return n, err
}

// unread returns how much of the message the decompressor has yet to take. It is negative past the end.
func (f *inflater) unread() int { return f.size() - f.read + f.in.Buffered() }

// endsAtBlock reports whether a final block ended where the message does, or with either of the pieces that follow it.
func (f *inflater) endsAtBlock() bool {
	past := -f.unread()
	return past == 0 || past == len(syncTail) || past == len(syncTail)+len(finalBlock)
}

// Read gives the decompressor the message and, if that is whole, syncTail and then finalBlock.
func (f *inflater) Read(p []byte) (n int, err error) {
	switch past := f.read - f.size(); {
	case past < 0:
		n = f.copyAt(p, f.read)
	case !f.whole:
		return 0, errUnfinished
	case past < len(syncTail):
		n = copy(p, syncTail[past:])
	case past < len(syncTail)+len(finalBlock):
		n = copy(p, finalBlock[past-len(syncTail):])
	default:
		return 0, io.ErrUnexpectedEOF
	}
	f.read += n
	return n, f.pace.worked(n * inputCost / 2)
}
