package http1

// parseFields advances to complete, or as far as buf allows.
func (p *Parser) parseFields(buf []byte, lim *Limits) error {
	buf, full := p.window(buf, lim.HeaderBytes)
	i, line, colon := p.pos, p.line, p.colon
	for s := p.state; ; s = inName {
		if s == inName {
			i = skipToken(buf, i)
			if i == line {
				return p.parseLastLine(buf, i, full)
			}
			if len(p.Fields) >= lim.HeaderCount {
				return errTooManyFields
			}
			if i >= len(buf) {
				p.line = line
				return p.suspend(inName, i, full, errFieldsTooLarge)
			}
			if buf[i] != ':' {
				return errFieldName
			}
			colon = i
		}

		for ; ; i++ {
			if i = skipText(buf, i); i >= len(buf) || buf[i] != '\t' {
				break
			}
		}
		n := p.lineEnding(buf[i:])
		if n == 0 {
			p.line, p.colon = line, colon
			return p.suspend(inValue, i, full, errFieldsTooLarge)
		}
		if n < 0 {
			return badLineEnding(buf[i], errFieldValue)
		}

		start, end := skipSpace(buf, colon+1), i
		for end > start && isSpace(buf[end-1]) {
			end--
		}
		p.Fields = append(p.Fields, Field{span(line, colon), span(start, end)})
		if mayInterpret(colon-line, buf[line]) {
			if err := p.interpret(buf, buf[line:colon], span(start, end)); err != nil {
				return err
			}
		}
		i += n
		line = i
	}
}

// parseLastLine handles a line that does not start with a name. It must be
// the empty one: leading whitespace would be obsolete line folding.
func (p *Parser) parseLastLine(buf []byte, i int, full bool) error {
	n := p.lineEnding(buf[i:])
	if n == 0 {
		p.line = i
		return p.suspend(inName, i, full, errFieldsTooLarge)
	}
	if n < 0 {
		return badLineEnding(buf[i], errFieldName)
	}
	if err := p.conclude(); err != nil {
		return err
	}
	p.state, p.pos = complete, i+n
	return nil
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
