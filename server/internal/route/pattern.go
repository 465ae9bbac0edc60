package route

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// pattern is "[METHOD ][HOST]/[PATH]" taken apart.
type pattern struct {
	text               string // with the method in upper case and the host in lower
	method, host, path string
	spelledHost        string // as it was written
	segments           []segment
}

type segment struct {
	kind segmentKind
	text string // a literal, unescaped, or a wildcard's name
}

type segmentKind uint8

const (
	literal   segmentKind = iota
	single                // {name}
	remainder             // {name...}, or a final slash, which has no name
)

// parsePattern accepts anything; register decides what is valid.
func parsePattern(text string) pattern {
	p := pattern{text: strings.TrimSpace(text)}
	slash := strings.IndexByte(p.text, '/')
	if slash < 0 {
		return p
	}
	gap := strings.LastIndexAny(p.text[:slash], " \t") + 1
	method := strings.ToUpper(p.text[:gap])
	p.method = strings.TrimSpace(method)
	p.spelledHost = p.text[gap:slash]
	p.host = string(appendLower(nil, []byte(p.spelledHost)))
	p.path = p.text[slash:]
	p.text = method + p.host + p.path
	for s := range strings.SplitSeq(p.path[1:], "/") {
		p.segments = append(p.segments, parseSegment(s))
	}
	return p
}

func parseSegment(s string) segment {
	switch {
	case s == "":
		return segment{kind: remainder}
	case s == "{$}":
		return segment{literal, endOfPath}
	case s[0] != '{':
		return segment{literal, string(appendUnescaped(nil, []byte(s)))}
	case strings.HasSuffix(s, "...}"):
		return segment{remainder, strings.Trim(s, "{.}")}
	}
	return segment{single, strings.Trim(s, "{}")}
}

// literalPath returns the one path that p matches, if a request for it needs
// neither unescaping nor cleaning.
func (p *pattern) literalPath() (string, bool) {
	path := strings.TrimSuffix(p.path, "{$}")
	return path, !strings.ContainsAny(path, "{%") && isClean([]byte(path))
}

// registeredAt matches ServeMux's source positions, which would all point here.
var registeredAt = regexp.MustCompile(` \(registered at .*?(:\d+|unknown location)\)`)

// register lets a real ServeMux judge p, so that the two cannot drift apart on
// what is valid or in conflict.
func (p *pattern) register(judge *http.ServeMux) (err error) {
	switch {
	case p.text == "":
		return errors.New(`pattern "" is empty`)
	case strings.Contains(p.path, "//"):
		return fmt.Errorf("pattern %q has an empty path segment", p.text)
	case strings.ContainsAny(p.method, " \t"):
		return fmt.Errorf("pattern %q has more than a method before its host and path", p.text)
	}
	defer func() {
		if refusal := recover(); refusal != nil {
			err = errors.New(registeredAt.ReplaceAllString(fmt.Sprint(refusal), ""))
		}
	}()
	judge.Handle(p.text, http.NotFoundHandler())
	return nil
}
