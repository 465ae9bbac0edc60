package http1

// parseFields advances to complete, or as far as buf allows.
func (p *Parser) parseFields(buf []byte, lim *Limits) error {
	buf, full := p.window(buf, lim.HeaderBytes)
	for judged := len(p.Fields); ; {
		if p.pos == p.line && p.seen&sawBareLF == 0 {
			p.pos = p.takePlainFields(buf, p.pos, lim.HeaderCount)
			p.line = p.pos
		}
		// Before reading on, so that the earliest fault is the one reported.
		for _, f := range p.Fields[judged:] {
			if mayInterpret(f.Name, buf) {
				if err := p.interpret(buf, f); err != nil {
					return err
				}
			}
		}
		judged = len(p.Fields)
		if p.pos == p.line && (p.pos == len(buf) || !tokenByte[buf[p.pos]]) {
			return p.parseLastLine(buf, full)
		}
		if judged >= lim.HeaderCount {
			return errTooManyFields
		}
		if err := p.parseField(buf, full); err != nil || len(p.Fields) == judged {
			return err
		}
	}
}

// parseField adds one field, or advances as far as buf allows.
func (p *Parser) parseField(buf []byte, full bool) error {
	i := p.pos
	if p.state == inName {
		i = skipToken(buf, i)
		if i >= len(buf) {
			return p.suspend(inName, i, full, errFieldsTooLarge)
		}
		if buf[i] != ':' {
			return errFieldName
		}
		p.colon = i
	}
	for ; ; i++ {
		i = skipText(buf, i)
		if i >= len(buf) || buf[i] != '\t' {
			break
		}
	}
	n := p.lineEnding(buf[i:])
	if n == 0 {
		return p.suspend(inValue, i, full, errFieldsTooLarge)
	}
	if n < 0 {
		return badLineEnding(buf[i], errFieldValue)
	}
	start := skipSpace(buf, p.colon+1)
	p.Fields = append(p.Fields, Field{span(p.line, p.colon), span(start, start+len(trimSpace(buf[start:i])))})
	p.state, p.pos, p.line = inName, i+n, i+n
	return nil
}

// parseLastLine handles a line that does not start with a name. It must be
// the empty one: leading whitespace would be obsolete line folding.
func (p *Parser) parseLastLine(buf []byte, full bool) error {
	n := p.lineEnding(buf[p.pos:])
	if n == 0 {
		return p.suspend(inName, p.pos, full, errFieldsTooLarge)
	}
	if n < 0 {
		return badLineEnding(buf[p.pos], errFieldName)
	}
	p.state, p.pos = complete, p.pos+n
	return p.conclude()
}

// lineEnding returns the length of the line ending that starts b, 0 if it is
// too early to tell, or -1 if it is not the one the request line used.
func (p *Parser) lineEnding(b []byte) int {
	if p.seen&sawBareLF == 0 {
		if len(b) >= 2 && string(b[:2]) == "\r\n" {
			return 2
		}
		if string(b) == "\r" {
			return 0
		}
	} else if len(b) > 0 && b[0] == '\n' {
		return 1
	}
	return -min(len(b), 1)
}

func badLineEnding(c byte, otherwise *Error) error {
	if c == '\r' || c == '\n' {
		return errLineEnding
	}
	return otherwise
}
