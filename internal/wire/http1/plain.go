package http1

import (
	"encoding/binary"
	"math/bits"
)

// Nearly every line arrives whole and in one shape. The functions here take
// such lines without the bookkeeping that resuming needs. They never refuse
// anything: a line they do not recognise goes, once, to the general parser.

// word returns the eight bytes at b[i:], with zeros for any past the end.
// b must be at least eight bytes long.
func word(b []byte, i int) uint64 {
	last := len(b) - 8
	if i <= last {
		return binary.LittleEndian.Uint64(b[i : i+8])
	}
	return binary.LittleEndian.Uint64(b[last:]) >> (uint(i-last) * 8)
}

// unusual marks the first byte of w that is less than c or is not printable
// ASCII. Later marks may be wrong, as carries run towards them.
func unusual(w, c uint64) uint64 { return ((w - c*lanes) | (w + lanes)) & high }

// notNameLike marks the first byte of an ASCII word that is not a letter or a hyphen.
func notNameLike(w uint64) uint64 {
	lower := w | 0x20*lanes
	letter := (lower + (0x80-'a')*lanes) &^ (lower + (0x7f-'z')*lanes)
	return (w ^ '-'*lanes + low7) &^ letter & high
}

func firstMark(m uint64) int { return bits.TrailingZeros64(m) >> 3 }

// takePlainRequestLine takes "METHOD /path HTTP/1.1\r\n" from the start of buf.
func (p *Parser) takePlainRequestLine(buf []byte) bool {
	const ending = " HTTP/1.1\r\n"
	if len(buf) < len("GET /"+ending) {
		return false
	}
	space := len("GET")
	if string(buf[:len("GET ")]) != "GET " {
		space = skipToken(buf, 0)
	}
	if space == 0 || uint16(word(buf, space)) != ' '|'/'<<8 {
		return false
	}
	end := skipTarget(buf, space+len(" /"))
	if rest := buf[end:]; len(rest) < len(ending) || string(rest[:len(ending)]) != ending {
		return false
	}
	p.Method, p.Minor = span(0, space), 1
	p.Target, p.Path = span(space+1, end), span(space+1, end)
	p.beginFields(end + len(ending))
	return true
}

// takePlainFields takes lines of the shape "Name: value\r\n" from i on, while
// Fields has room and is shorter than limit, and returns where it stopped.
// It makes no calls, which keeps its variables in registers.
func (p *Parser) takePlainFields(buf []byte, i, limit int) int {
	if len(buf) < 8 {
		return i
	}
	room := p.Fields[:max(min(cap(p.Fields), limit), 0)]
	n := len(p.Fields)
	for ; n < len(room); n++ {
		end := i
		m := unusual(word(buf, end), ' ')
		for m == 0 {
			end += 8
			m = unusual(word(buf, end), ' ')
		}
		end += firstMark(m)
		if end == i || end+1 >= len(buf) || buf[end] != '\r' || buf[end+1] != '\n' || buf[end-1] == ' ' {
			break
		}
		colon := i
		for m = notNameLike(word(buf, colon)); m == 0; m = notNameLike(word(buf, colon)) {
			colon += 8
		}
		colon += firstMark(m)
		if colon == i || buf[colon] != ':' || buf[colon+1] != ' ' || buf[colon+2] == ' ' {
			break
		}
		room[n] = Field{span(i, colon), span(colon+len(": "), end)}
		i = end + len("\r\n")
	}
	p.Fields = p.Fields[:n]
	return i
}
