package tlsrecord

// This file makes a Conn, from a handshake or from another Conn's state.

import (
	"encoding/binary"
	"errors"
	"io"
)

var errUncounted = errors.New("tls: the records that the handshake sent cannot be counted")

// New returns the state that follows a handshake. The secrets are the first traffic secrets for application data.
// sent is whole records that the server has written, among them all that it has sealed with its secret, such as a session ticket.
func New(suite uint16, clientSecret, serverSecret, sent []byte) (_ *Conn, err error) {
	c := new(Conn)
	if c.in, err = newHalf(suite, clientSecret, 0); err != nil {
		return nil, err
	}
	if c.out, err = newHalf(suite, serverSecret, 0); err != nil {
		return nil, err
	}
	// Those records are the ones that the secret opens, and they come last.
	for len(sent) > 0 {
		if len(sent) < HeaderSize || len(sent) < HeaderSize+int(binary.BigEndian.Uint16(sent[3:])) {
			return nil, errUncounted
		}
		record := sent[:HeaderSize+int(binary.BigEndian.Uint16(sent[3:]))]
		if _, err := c.out.open(nil, record); err != nil && c.out.seq > 0 {
			return nil, errUncounted
		}
		sent = sent[len(record):]
	}
	return c, nil
}

// State is all that a connection needs to go on elsewhere. Its secrets are enough to read and to
// forge the connection's records. At most one Conn that has sealed a record may ever be made from it.
type State struct {
	Suite                     uint16
	ReadSecret, WriteSecret   []byte
	ReadSeq, WriteSeq         uint64
	PartialKeyUpdate, Useless uint8
	PeerClosed                bool
}

// CanExport reports whether c has neither failed nor ended its output.
func (c *Conn) CanExport() bool {
	return c.out.usable() && (c.readErr == nil || errors.Is(c.readErr, io.EOF))
}

// Export gives c's state away. c can do nothing more.
func (c *Conn) Export() (*State, error) {
	if !c.CanExport() {
		return nil, ErrEnded
	}
	s := &State{
		Suite: c.in.suite.id, ReadSecret: c.in.secret, WriteSecret: c.out.secret, ReadSeq: c.in.seq, WriteSeq: c.out.seq,
		PartialKeyUpdate: c.partial, Useless: c.useless, PeerClosed: c.readErr != nil,
	}
	*c = Conn{readErr: ErrEnded}
	return s, nil
}

// Import takes s over, and erases its secrets.
func Import(s *State) (*Conn, error) {
	in, inErr := newHalf(s.Suite, s.ReadSecret, s.ReadSeq)
	out, outErr := newHalf(s.Suite, s.WriteSecret, s.WriteSeq)
	s.Erase()
	if inErr != nil || outErr != nil {
		return nil, errSuite
	}
	c := &Conn{in: in, out: out, partial: s.PartialKeyUpdate, useless: s.Useless}
	if s.PeerClosed {
		c.readErr = io.EOF
	}
	return c, nil
}

// Erase overwrites the secrets.
func (s *State) Erase() {
	clear(s.ReadSecret)
	clear(s.WriteSecret)
	s.ReadSecret, s.WriteSecret = nil, nil
}
