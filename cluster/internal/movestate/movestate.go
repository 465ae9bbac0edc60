// Package movestate is what one worker process tells another of a connection that it passes on. The two may be of
// different releases, so fields are only ever added, at the end. The primary between them does not read it.
package movestate

import (
	"errors"
	"net/netip"
	"time"

	"github.com/rota/rota/internal/wire/packed"
)

// State may hold keys and clients' data, so it must never be logged.
type State struct {
	Protocol       string // of the listener that it left
	ReadTimeout    time.Duration
	Local          netip.AddrPort // set only if a proxy gave the addresses
	Unread, Unsent []byte
	Handler, TLS   []byte
}

// Encode allocates once, so that it leaves no stray copy of the keys.
func (s *State) Encode() []byte {
	const otherFields = 128
	local, _ := s.Local.MarshalBinary() // it never fails
	b := make([]byte, 0, otherFields+len(s.Protocol)+len(local)+len(s.Unread)+len(s.Unsent)+len(s.Handler)+len(s.TLS))
	b = packed.AppendNumbers(packed.AppendStrings(b, s.Protocol), s.ReadTimeout)
	return packed.AppendStrings(b, local, s.Unread, s.Unsent, s.Handler, s.TLS)
}

// Decode returns a state whose bytes are part of b.
func Decode(b []byte) (State, error) {
	r := packed.Reader{Rest: b}
	s := State{Protocol: string(r.Bytes()), ReadTimeout: time.Duration(r.Int64())}
	err := s.Local.UnmarshalBinary(r.Bytes())
	s.Unread, s.Unsent, s.Handler, s.TLS = r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes()
	return s, errors.Join(err, r.Err)
}
