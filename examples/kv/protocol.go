package main

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/rota/rota/server"
)

// maxWords bounds the work of parsing a command again as more of it arrives.
const maxWords = 1024

// commands is a [server.Framing] that cuts input into commands.
type commands struct{}

func (commands) Split(data []byte, _ int) (frame []byte, size int, err error) {
	_, size, err = parse(data)
	return data[:size], size, err
}

func (commands) Append(dst, reply []byte) ([]byte, error) { return append(dst, reply...), nil }

// parse reads an array of strings, or a line of words as a person types it. size is 0 until it is complete.
func parse(data []byte) (words [][]byte, size int, err error) {
	if data[0] != '*' {
		size = bytes.IndexByte(data, '\n') + 1
		return bytes.Fields(data[:size]), size, nil
	}
	count, rest, err := header(data, "*", maxWords)
	for ; rest != nil && len(words) < count; rest = rest[len("\r\n"):] {
		var length int
		if length, rest, err = header(rest, "$", 1<<30); len(rest) < length+len("\r\n") {
			return nil, 0, err
		}
		words, rest = append(words, rest[:length]), rest[length:]
	}
	if rest == nil {
		return nil, 0, err
	}
	return words, len(data) - len(rest), nil
}

// header reads a line such as "$5". rest is nil unless that is complete and right.
func header(data []byte, kind string, most int) (n int, rest []byte, err error) {
	line, rest, whole := bytes.Cut(data, []byte("\r\n"))
	if !whole {
		return 0, nil, nil
	}
	digits, isKind := bytes.CutPrefix(line, []byte(kind))
	if n, err = strconv.Atoi(string(digits)); !isKind || err != nil || n < 0 || n > most {
		return 0, nil, fmt.Errorf("%w: %.20q is not %s and a number up to %d", server.ErrBadFrame, line, kind, most)
	}
	return n, rest, nil
}

func bulk(s string) string { return "$" + strconv.Itoa(len(s)) + "\r\n" + s + "\r\n" }
