package websocket

import (
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// validText reports whether p is UTF-8 or, unless it is whole, could become that. n leaves out an unfinished last character.
func validText(p []byte, whole bool) (n int, valid bool) {
	n = len(p)
	for i := n - 1; !whole && i >= 0 && i > n-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) {
			if !utf8.FullRune(p[i:]) { // which a sequence that can never be valid is
				n = i
			}
			break
		}
	}
	return n, utf8.Valid(p[:n])
}

// received is what has arrived of a message: its earlier fragments, and then the payload of a frame that is still masked.
type received struct {
	earlier, masked []byte
	mask            [4]byte
}

func (r *received) size() int { return len(r.earlier) + len(r.masked) }

// copyAt fills dst with the unmasked bytes from offset on, as far as there are any.
func (r *received) copyAt(dst []byte, offset int) int {
	n := copy(dst, r.earlier[min(offset, len(r.earlier)):])
	offset = max(offset-len(r.earlier), 0)
	more := copy(dst[n:], r.masked[offset:])
	ws.Cipher(dst[n:n+more], r.mask, offset)
	return n + more
}

// validTextFrom is validText for an unfinished message whose first bytes are known to be valid.
func (r *received) validTextFrom(checked int) (n int, valid bool) {
	var piece [1 << 10]byte
	for {
		size := r.copyAt(piece[:], checked)
		n, valid = validText(piece[:size], false)
		checked += n
		if !valid || size < len(piece) {
			return checked, valid
		}
	}
}
