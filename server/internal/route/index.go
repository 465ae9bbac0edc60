package route

import "encoding/binary"

// index is an open-addressed hash table from text to nodes, about twice as fast
// as a map on short keys. Its hash needs no secret: only the program adds keys,
// so a client cannot lengthen a probe.
type index[H any] struct {
	slots []slot[H] // a power of two long, and at most half full
	count int
}

type slot[H any] struct {
	key  string
	node *node[H]
}

func (x *index[H]) get(key []byte) *node[H] {
	if x.count == 0 {
		return nil
	}
	for i := hash(key); ; i++ {
		if s := &x.slots[i&uint(len(x.slots)-1)]; s.node == nil || s.key == string(key) {
			return s.node
		}
	}
}

// add stores n under key unless the key is present, and returns the key's node.
func (x *index[H]) add(key string, n *node[H]) *node[H] {
	if present := x.get([]byte(key)); present != nil {
		return present
	}
	x.count++
	if 2*x.count > len(x.slots) {
		old := x.slots
		x.slots = make([]slot[H], max(4, 2*len(old)))
		for _, s := range old {
			if s.node != nil {
				x.place(s)
			}
		}
	}
	x.place(slot[H]{key, n})
	return n
}

func (x *index[H]) place(s slot[H]) {
	for i := hash([]byte(s.key)); ; i++ {
		if free := &x.slots[i&uint(len(x.slots)-1)]; free.node == nil {
			*free = s
			return
		}
	}
}

func hash(b []byte) uint {
	const golden = 0x9e3779b97f4a7c15 // 2^64 divided by the golden ratio
	h := uint64(len(b))
	switch n := len(b); {
	case n >= 8:
		for rest := b; len(rest) > 8; rest = rest[8:] {
			h = (h ^ h>>32 ^ binary.LittleEndian.Uint64(rest)) * golden
		}
		h ^= binary.LittleEndian.Uint64(b[n-8:])
	case n >= 4:
		h ^= uint64(binary.LittleEndian.Uint32(b)) | uint64(binary.LittleEndian.Uint32(b[n-4:]))<<32
	case n > 0:
		h ^= uint64(b[0])<<8 | uint64(b[n/2])<<16 | uint64(b[n-1])<<24
	}
	// A product's high bits depend on all its input; the low ones do not.
	return uint((h ^ h>>32) * golden >> 40)
}
