package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/internal/base/textfile"
)

const maxTargetLine = 1 << 20

var (
	// A version after the URL is allowed, as in a request that was copied from a log or a browser.
	requestLine = regexp.MustCompile(`^([A-Za-z][A-Za-z-]*)\s+([^\s:]\S*|:[0-9]+/\S*)(?:\s+HTTP/[0-9.]+)?$`)
	headerLine  = regexp.MustCompile("^([A-Za-z0-9!#$%&'*+.^_`|~-]+)\\s*:\\s*(.*)$")
	// A URL without its scheme has the form of a header line.
	hostAndPort = regexp.MustCompile(`^(localhost:|[\w.-]+:[0-9]+/|[\w-]+(\.[\w-]+)+:[0-9]+(\?|$))`)
)

// readTargets reads the --targets file, and each body that it names once.
func (r *requestFlags) readTargets(ctx context.Context) ([]bench.Target, error) {
	text, err := r.read(ctx, r.targetsFile, "the --targets file")
	if err != nil {
		return nil, err
	}
	bodies, room := map[string][]byte{}, maxBody
	return parseTargets(bytes.NewReader(text), func(name string) (body []byte, err error) {
		body, known := bodies[name]
		if !known {
			if body, err = r.read(ctx, r.bodyPath(name), "a body of the --targets file"); err != nil {
				return nil, err
			}
			bodies[name] = body
		}
		if room -= len(body); room < 0 {
			return nil, errors.New("the bodies are held in memory, and may be 1 GiB at most in all")
		}
		return body, nil
	})
}

// bodyPath looks in the working directory, as vegeta does, and then beside the --targets file.
func (r *requestFlags) bodyPath(name string) string {
	if name == "-" {
		name = "./-" // and not standard input
	}
	if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) && !filepath.IsAbs(name) {
		return filepath.Join(filepath.Dir(r.targetsFile), name)
	}
	return name
}

// targetParser reads vegeta's HTTP format: "METHOD URL", then any headers, then "@FILE" for a body.
// Its errors quote no line, which may hold a secret.
type targetParser struct {
	readBody func(name string) ([]byte, error)
	targets  []bench.Target
	open     bool // the last target may still get headers and a body
}

func parseTargets(text io.Reader, readBody func(name string) ([]byte, error)) ([]bench.Target, error) {
	p := targetParser{readBody: readBody}
	lines, number := bufio.NewScanner(textfile.NewReader(text)), 1
	lines.Buffer(nil, maxTargetLine)
	for ; lines.Scan(); number++ {
		if err := p.take(strings.TrimSpace(lines.Text())); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d is longer than 1 MiB", number)
	case err != nil:
		return nil, err
	case len(p.targets) == 0:
		return nil, errors.New("it has no request: write lines such as 'GET http://localhost:8080/'")
	}
	return p.targets, nil
}

func (p *targetParser) take(line string) error {
	words := strings.Join(strings.Fields(line), " ") // \s knows only ASCII spaces
	request, header := requestLine.FindStringSubmatch(words), headerLine.FindStringSubmatch(line)
	switch {
	case line == "":
		p.open = false
	case strings.ContainsAny(line, "\r\x00"):
		return errors.New("it has a NUL or a lone carriage return: save the file as UTF-8, with LF or CRLF line ends")
	case line[0] == '#':
	case line[0] == '{' || line[0] == '[':
		return errors.New("JSON is not read here: write 'METHOD URL', and put a body in a file, as '@FILE'")
	case request != nil && strings.ContainsAny(request[2][:1], `"'`):
		return errors.New("write the URL without quotes")
	case request != nil && request[2][0] == '/':
		return errors.New("write the whole URL, as in 'GET http://localhost:8080/path'")
	case request != nil:
		p.targets, p.open = append(p.targets, bench.Target{Method: request[1], URL: request[2], Header: http.Header{}}), true
	case header != nil && strings.HasPrefix(header[2], "//"), hostAndPort.MatchString(line):
		return errors.New("a URL needs its method, as in 'GET http://localhost:8080/'")
	case header == nil && line[0] != '@':
		return errors.New("write 'METHOD URL' with no space in the URL, 'Name: value', '@FILE' or '# comment'")
	case !p.open:
		return errors.New("headers and then '@FILE' must follow a 'METHOD URL' line, with no empty line between")
	case header != nil:
		p.targets[len(p.targets)-1].Header.Add(header[1], header[2])
	default:
		return p.setBody(strings.TrimSpace(line[1:]))
	}
	return nil
}

func (p *targetParser) setBody(name string) (err error) {
	if name == "" {
		return errors.New("name the body's file, as in '@order.json'")
	}
	p.open = false
	p.targets[len(p.targets)-1].Body, err = p.readBody(name)
	return err
}
