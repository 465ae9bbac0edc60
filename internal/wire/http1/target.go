package http1

import (
	"bytes"
	"slices"
)

// noteTargetByte records a byte at which skipTarget stopped, and reports
// whether a target may contain it.
func (p *Parser) noteTargetByte(c byte, at int) bool {
	switch c {
	case '?':
		if p.seen&sawQuery == 0 {
			p.seen |= sawQuery
			p.Query.Start = uint32(at + 1)
		}
	case '%':
		if p.seen&sawQuery == 0 {
			p.seen |= sawEscape
		}
	case '#', 0x7f:
		return false
	}
	return c > ' '
}

// splitTarget sets Path, Query and perhaps Host from the finished Target.
func (p *Parser) splitTarget(buf []byte) error {
	p.Path = p.Target
	if p.seen&sawQuery != 0 {
		p.Path.End, p.Query.End = p.Query.Start-1, p.Target.End
	}
	if buf[p.Target.Start] != '/' {
		if err := p.splitUnusualTarget(buf); err != nil {
			return err
		}
	}
	if p.seen&sawEscape != 0 && !validEscapes(p.Path.Of(buf)) {
		return errEscape
	}
	return nil
}

// splitUnusualTarget handles the authority, asterisk and absolute forms
// (RFC 9112, section 3.2).
func (p *Parser) splitUnusualTarget(buf []byte) error {
	method, target := p.Method.Of(buf), p.Target.Of(buf)
	if string(target) == "*" && string(method) != "CONNECT" {
		return nil
	}
	if string(method) == "CONNECT" {
		// The port is required, as a tunnel has no default one.
		if name, ok := validHost(target); !ok || name == 0 || len(target) < name+len(":1") {
			return errTarget
		}
		p.Host = p.Target
	} else {
		scheme, rest, _ := bytes.Cut(p.Path.Of(buf), []byte("://"))
		if !EqualFold(scheme, "http") && !EqualFold(scheme, "https") {
			return errTarget
		}
		authority, _, _ := bytes.Cut(rest, []byte("/"))
		if name, ok := validHost(authority); !ok || name == 0 {
			return errTarget
		}
		start := int(p.Path.End) - len(rest)
		p.Host = span(start, start+len(authority))
	}
	p.Path.Start = p.Host.End
	p.seen |= sawAuthority
	return nil
}

func validEscapes(b []byte) bool {
	for i, c := range b {
		if c == '%' && !isEscape(b[i:]) {
			return false
		}
	}
	return true
}

func isEscape(b []byte) bool {
	return len(b) >= 3 && b[0] == '%' && hexByte[b[1]] && hexByte[b[2]]
}

// validHost reports whether b is a host with an optional port (RFC 3986,
// section 3.2), and how long the part before the port is.
func validHost(b []byte) (name int, ok bool) {
	for ; ; name++ {
		for uint(name) < uint(len(b)) && hostByte[b[name]] {
			name++
		}
		if name == len(b) {
			return name, true
		}
		if !isEscape(b[name:]) {
			break
		}
	}
	if b[0] == '[' {
		name = addressLiteral(b)
		if name == len(b) {
			return name, true
		}
	}
	for _, c := range b[name+1:] {
		if !isDigit(c) {
			return 0, false
		}
	}
	return name, b[name] == ':'
}

// isBareIPv6 reports whether b looks like an IPv6 address without its brackets, and
// perhaps with a zone and a port. Clients that just join address and port send that.
func isBareIPv6(b []byte) bool {
	address, zone, _ := bytes.Cut(b, []byte("%"))
	return (bytes.Contains(address, []byte("::")) || bytes.Count(address, []byte(":")) >= 7) &&
		!slices.ContainsFunc(address, func(c byte) bool { return !hexByte[c] && c != ':' && c != '.' }) &&
		!slices.ContainsFunc(zone, func(c byte) bool { return !hostByte[c] && c != ':' })
}

// addressLiteral returns the length of the bracketed address that starts b, or
// 0. It checks only the alphabet, which is what makes a host safe to echo.
func addressLiteral(b []byte) int {
	i := 1
	for i < len(b) && (hostByte[b[i]] || b[i] == ':' || b[i] == '%') {
		i++
	}
	if i == 1 || i == len(b) || b[i] != ']' {
		return 0
	}
	return i + 1
}
