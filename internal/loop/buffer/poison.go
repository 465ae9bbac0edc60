package buffer

// Poison overwrites bytes whose loan has ended. Debug mode calls it, so that code which kept them fails at once and visibly.
func Poison(p []byte) {
	for i := range p {
		p[i] = 0xDB
	}
}
