package http1

// This file applies HTTP/1's rules to the parts of a message that arrive apart, as in HTTP/2.

import (
	"bytes"
	"strings"
	"unsafe"
)

var lowerTokenByte = byteSet(strings.ToLower(letters) + digits + tokenMarks)

// bytesOf spares a copy. The result is only ever read.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// ValidLowerName is [ValidName] for a name that must have no capital letter.
func ValidLowerName(name string) bool {
	for i := range len(name) {
		if !lowerTokenByte[name[i]] {
			return false
		}
	}
	return name != ""
}

// TrimValue returns a field's value without the whitespace around it, and whether it is free of control bytes.
func TrimValue(value string) (_ string, clean bool) {
	b := bytesOf(value)
	for i := skipText(b, 0); i < len(b); i = skipText(b, i+1) {
		if b[i] != '\t' {
			return value, false
		}
	}
	if len(b) > 0 && (isSpace(b[0]) || isSpace(b[len(b)-1])) {
		value = strings.Trim(value, " \t")
	}
	return value, true
}

// CheckRequest returns the refusal that a request with these parts would get, or nil.
// target is a path with its query, or "*"; for CONNECT it is empty.
func CheckRequest(method, host, target string, limits *Limits) *Error {
	name, hostOK := validHost(bytesOf(host))
	switch {
	case len(method)+len(target) > limits.RequestLine:
		return errLineTooLong
	case !ValidName(method):
		return errMethod
	case !hostOK && !isBareIPv6(bytesOf(host)):
		return errHost
	case target == "" && (name == 0 || len(host) < name+len(":1")):
		return errTarget
	case target == "" || target == "*":
		return nil
	default:
		return checkOriginForm(bytesOf(target))
	}
}

func checkOriginForm(target []byte) *Error {
	var p Parser
	for i := skipTarget(target, 0); i < len(target); i = skipTarget(target, i+1) {
		if !p.noteTargetByte(target[i], i) {
			return errTarget
		}
	}
	if target[0] != '/' {
		return errTarget
	}
	if p.seen&sawEscape == 0 {
		return nil
	}
	if path, _, _ := bytes.Cut(target, []byte("?")); !validEscapes(path) {
		return errEscape
	}
	return nil
}

// CheckFields returns the refusal for fields of this size and number, or nil.
func CheckFields(size, count int, limits *Limits) *Error {
	switch {
	case count > limits.HeaderCount:
		return errTooManyFields
	case size > limits.HeaderBytes:
		return errFieldsTooLarge
	default:
		return nil
	}
}

// ParseExpect reports whether an Expect field asks for 100 Continue, and refuses any other expectation.
func ParseExpect(value string) (asksToContinue bool, _ *Error) {
	p := Parser{Minor: 1}
	p.setExpect(bytesOf(value))
	if p.seen&sawOtherExpectation != 0 {
		return false, errExpectation
	}
	return p.ExpectContinue, nil
}

// EqualFoldString is [EqualFold] for two strings.
func EqualFoldString(a, b string) bool { return EqualFold(bytesOf(a), b) }

// IsEventStream reports whether a Content-Type is that of server-sent events.
func IsEventStream(contentType string) bool {
	const events = "text/event-stream"
	return len(contentType) >= len(events) && EqualFoldString(contentType[:len(events)], events)
}

// IsRPCStream reports whether a Content-Type is that of gRPC or of Connect's streams, with any time between two messages.
func IsRPCStream(contentType string) bool {
	return strings.HasPrefix(contentType, "application/grpc") || strings.HasPrefix(contentType, "application/connect+")
}
