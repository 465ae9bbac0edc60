package http1

import (
	"bytes"
	"encoding/binary"
	"math"
)

// interpreted holds, by length, the first letter of each name that interpret
// acts on. No two have the same length.
var interpreted = [32]byte{
	len("host"):              'h',
	len("expect"):            'e',
	len("connection"):        'c',
	len("content-length"):    'c',
	len("transfer-encoding"): 't',
}

// mayInterpret spares most fields the call to interpret.
func mayInterpret(name Span, buf []byte) bool {
	return interpreted[(name.End-name.Start)&31] == buf[name.Start]|0x20
}

// interpret acts on the fields that decide routing, framing and persistence.
func (p *Parser) interpret(buf []byte, f Field) error {
	name, value := f.Name.Of(buf), f.Value
	switch len(name) {
	case len("host"):
		if binary.BigEndian.Uint32(name)|0x20202020 == 'h'<<24|'o'<<16|'s'<<8|'t' {
			return p.setHost(buf, value)
		}
	case len("expect"):
		if EqualFold(name, "expect") {
			p.setExpect(value.Of(buf))
		}
	case len("connection"):
		if hasWord(name, "connecti") && hasWord(name[2:], "nnection") {
			p.setConnection(value.Of(buf))
		}
	case len("content-length"):
		if hasWord(name, "content-") && hasWord(name[6:], "t-length") {
			return p.setLength(value.Of(buf))
		}
	case len("transfer-encoding"):
		if EqualFold(name, "transfer-encoding") {
			return p.setCodings(value.Of(buf))
		}
	}
	return nil
}

// hasWord reports whether b starts with the eight lower-case letters or
// hyphens of word, in any case. Setting the case bit also turns CR into '-',
// but b has been checked for control bytes by now.
func hasWord(b []byte, word string) bool {
	return binary.LittleEndian.Uint64(b)|0x20*lanes == binary.LittleEndian.Uint64([]byte(word))
}

func (p *Parser) setHost(buf []byte, value Span) error {
	if p.seen&sawHost != 0 {
		return errHostRepeated
	}
	p.seen |= sawHost
	if _, ok := validHost(value.Of(buf)); !ok && !isBareIPv6(value.Of(buf)) {
		return errHost
	}
	if p.seen&sawAuthority == 0 {
		p.Host = value
	}
	return nil
}

func (p *Parser) setExpect(list []byte) {
	for len(list) > 0 {
		var item []byte
		item, list = nextItem(list)
		if EqualFold(item, "100-continue") {
			p.ExpectContinue = p.Minor > 0
		} else if len(item) > 0 {
			p.seen |= sawOtherExpectation
		}
	}
}

func (p *Parser) setConnection(list []byte) {
	if len(list) == len("keep-alive") && hasWord(list, "keep-ali") && hasWord(list[2:], "ep-alive") {
		p.seen |= sawKeepAlive
		return
	}
	for len(list) > 0 {
		var item []byte
		item, list = nextItem(list)
		if EqualFold(item, "close") {
			p.Close = true
		} else if EqualFold(item, "keep-alive") {
			p.seen |= sawKeepAlive
		}
	}
}

func (p *Parser) setLength(value []byte) error {
	if len(value) == 0 {
		return errLength
	}
	var n int64
	for _, c := range value {
		digit := int64(c - '0')
		if digit > 9 || n > (math.MaxInt64-digit)/10 {
			return errLength
		}
		n = n*10 + digit
	}
	if p.seen&sawLength != 0 && n != p.ContentLength {
		return errLengthsDiffer
	}
	p.seen |= sawLength
	p.ContentLength = n
	return nil
}

// setCodings refuses the empty items that other lists tolerate, since a proxy
// might not read "chunked," as chunked.
func (p *Parser) setCodings(list []byte) error {
	for item := range bytes.SplitSeq(list, []byte(",")) {
		switch item = trimSpace(item); {
		case len(item) == 0:
			return errCodingEmpty
		case p.seen&sawChunked != 0:
			return errCodingOrder
		case EqualFold(item, "chunked"):
			p.seen |= sawChunked
		default:
			p.seen |= sawOtherCoding
		}
	}
	return nil
}

func nextItem(list []byte) (item, rest []byte) {
	item, rest, _ = bytes.Cut(list, []byte(","))
	return trimSpace(item), rest
}

// conclude applies the rules that need the whole head.
func (p *Parser) conclude() error {
	if p.Minor == 0 {
		p.Close = p.Close || p.seen&sawKeepAlive == 0
	} else if p.seen&sawHost == 0 && p.Host != p.Target { // a CONNECT's target is its host
		return errHostMissing
	}
	if p.seen&(sawChunked|sawOtherCoding) != 0 {
		switch {
		case p.Minor == 0:
			return errCodingVersion
		case p.seen&sawLength != 0:
			return errLengthAndCoded
		case p.seen&sawChunked == 0: // so the body has no end (RFC 9112, section 6.3)
			return errCodingOrder
		case p.seen&sawOtherCoding != 0:
			return errCodingUnknown
		}
		p.ContentLength = -1
	}
	if p.seen&sawOtherExpectation != 0 {
		return errExpectation
	}
	return nil
}
