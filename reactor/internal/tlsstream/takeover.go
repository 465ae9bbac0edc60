package tlsstream

// On a listener whose connections may move to another process, package tlsrecord takes over from crypto/tls after the handshake.

import (
	"cmp"
	"crypto/fips140"
	"crypto/tls"
	"io"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/wire/tlsrecord"
)

// TakeOverRecords changes cfg, which must not be in use yet, so that Rota's record layer carries on
// the TLS 1.3 connections that are accepted with it. In FIPS mode, records stay with the validated module.
func TakeOverRecords(cfg *tls.Config) {
	if fips140.Enabled() {
		return
	}
	pick := cfg.GetConfigForClient
	// Only here can each handshake get a key log of its own, while cfg's ticket keys still apply.
	cfg.GetConfigForClient = func(hello *tls.ClientHelloInfo) (picked *tls.Config, err error) {
		if pick != nil {
			if picked, err = pick(hello); err != nil {
				return nil, err
			}
		}
		w := hello.Conn.(*wire)
		w.keys, picked = new(tlsrecord.KeyLog), cmp.Or(picked, cfg).Clone()
		picked.KeyLogWriter = io.MultiWriter(w.keys, cmp.Or(picked.KeyLogWriter, io.Discard))
		return picked, nil
	}
}

// takeOver follows a handshake that has succeeded. If it cannot, crypto/tls goes on, and the connection cannot move.
func (s *Stream) takeOver() {
	keys, sent := s.wire.keys, s.wire.sent
	if keys == nil {
		return
	}
	defer keys.Erase()
	s.wire.keys, s.wire.sent = nil, nil
	state := s.State()
	if state.Version != tls.VersionTLS13 {
		return
	}
	records, err := tlsrecord.New(state.CipherSuite, keys.Client, keys.Server, sent)
	if err != nil {
		s.host.loop.Logger().Warn("a TLS connection will not be able to move", "error", err)
		return
	}
	s.records, s.tls, s.wire = records, nil, nil
}

// openOwn is decrypt for a stream that has been taken over.
func (s *Stream) openOwn(p []byte) (plain []byte, err error) {
	h := s.host
	plain, reply := h.opened[:0], h.sealed[:0]
	// Only as much is copied as finishes what was kept: first a header, then its record.
	for s.unopened != nil && err == nil {
		n := min(len(p), max(s.missing(), headerSize-s.unopened.Len(), 0))
		kept := s.unopened
		kept, p = buffer.Append(kept, p[:n]), p[n:]
		var rest []byte
		plain, reply, rest, err = s.records.Open(plain, reply, kept.B)
		kept.B, s.unopened = append(kept.B[:0], rest...), kept
		if len(rest) == 0 || err != nil {
			kept.Put()
			s.unopened = nil
		} else if len(p) == 0 {
			break
		}
	}
	if s.unopened == nil && err == nil {
		plain, reply, p, err = s.records.Open(plain, reply, p)
	}
	if err != nil {
		p = nil
	}
	h.opened, h.sealed = plain, reply
	s.queueRecord(reply)
	s.keep(p)
	switch {
	case err != nil:
		return plain, err
	case !s.inputEnded:
		return plain, errNoInput
	case s.unopened != nil:
		return plain, io.ErrUnexpectedEOF
	default:
		return plain, io.EOF // without close_notify, which crypto/tls accepts too
	}
}

// seal queues the records that carry p.
func (s *Stream) seal(p []byte) (err error) {
	if s.records == nil {
		_, err = s.tls.Write(p)
		return err
	}
	s.host.sealed, err = s.records.Seal(s.host.sealed[:0], p)
	s.queueRecord(s.host.sealed)
	return err
}

// sealEnd queues close_notify.
func (s *Stream) sealEnd() {
	if s.records == nil {
		_ = s.tls.CloseWrite() // the wire takes everything
	} else {
		s.queueRecord(s.records.Close(s.host.sealed[:0]))
	}
}
