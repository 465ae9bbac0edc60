package http1

// maxBlankBytes allows four empty lines before a request. Some clients send
// one after a body (RFC 9112, section 2.2).
const maxBlankBytes = 8

// parseRequestLine advances to inName, or as far as buf allows.
func (p *Parser) parseRequestLine(buf []byte, lim *Limits) error {
	if p.state == inBlankLines {
		if line, _ := p.window(buf, lim.RequestLine); p.takePlainRequestLine(line) {
			return nil
		}
		if err := p.skipBlankLines(buf); err != nil || p.state == inBlankLines {
			return err
		}
	}
	buf, full := p.window(buf, lim.RequestLine)
	i := p.pos
	switch p.state {
	case inMethod:
		i = skipToken(buf, i)
		if i >= len(buf) {
			return p.suspend(inMethod, i, full, errLineTooLong)
		}
		if buf[i] != ' ' {
			return errMethod
		}
		p.Method = span(p.start, i)
		i++
		p.Target.Start = uint32(i)
		fallthrough
	case inTarget:
		for ; ; i++ {
			i = skipTarget(buf, i)
			if i >= len(buf) {
				return p.suspend(inTarget, i, full, errLineTooLong)
			}
			if buf[i] == ' ' {
				break
			}
			if !p.noteTargetByte(buf[i], i) {
				return errTarget
			}
		}
		p.Target.End = uint32(i)
		i++
	}

	const usual = "HTTP/1.1\r\n"
	n := len(usual)
	if rest := buf[i:]; len(rest) >= len(usual) && string(rest[:len(usual)]) == usual {
		p.Minor = 1
	} else {
		var err error
		if n, err = p.parseVersion(rest); err != nil {
			return err
		}
		if n == 0 {
			return p.suspend(inVersion, i, full, errLineTooLong)
		}
	}
	p.beginFields(i + n)
	return p.splitTarget(buf)
}

func (p *Parser) beginFields(at int) { p.state, p.pos, p.start, p.line = inName, at, at, at }

// skipBlankLines advances to inMethod once a method's first byte is in sight.
func (p *Parser) skipBlankLines(buf []byte) error {
	for ; p.pos < len(buf); p.pos++ {
		switch c := buf[p.pos]; {
		case c != '\n' && p.pos > 0 && buf[p.pos-1] == '\r':
			return errLineEnding
		case tokenByte[c]:
			p.state, p.start = inMethod, p.pos
			return nil
		case c != '\r' && c != '\n':
			return errMethod
		case p.pos == maxBlankBytes:
			return errBlankLines
		}
	}
	return nil
}

// parseVersion reads the version and the line ending that the rest of the head
// must follow. It returns their length, or 0 if b ends first.
func (p *Parser) parseVersion(b []byte) (int, error) {
	const shape = "HTTP/0.0"
	for i, c := range b[:min(len(b), len(shape))] {
		if c != shape[i] && (shape[i] != '0' || !isDigit(c)) {
			return 0, errVersion
		}
	}
	n := len(shape)
	if n < len(b) && b[n] == '\r' {
		n++
	}
	switch {
	case n >= len(b):
		return 0, nil
	case b[n] != '\n':
		return 0, errVersion
	case b[len("HTTP/")] != '1':
		return 0, errMajorVersion
	}
	if n == len(shape) {
		p.seen |= sawBareLF
	}
	p.Minor = min(int(b[len("HTTP/1.")]-'0'), 1)
	return n + 1, nil
}
