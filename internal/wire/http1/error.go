package http1

import "net/http"

// Error is a refused request. Values are shared and must not be modified.
type Error struct {
	Status int    // the status to answer with
	Reason string // fixed text, never the client's bytes, so safe to send and log
}

func (e *Error) Error() string { return e.Reason }

var (
	errBlankLines     = badRequest("too many empty lines before the request")
	errLineEnding     = badRequest("bare CR, or mixed CRLF and LF line endings")
	errMethod         = badRequest("malformed method")
	errTarget         = badRequest("malformed request target")
	errEscape         = badRequest("malformed percent-escape in the path")
	errVersion        = badRequest("malformed HTTP version")
	errFieldName      = badRequest("malformed field name")
	errFieldValue     = badRequest("control byte in a field value")
	errHostMissing    = badRequest("missing Host field")
	errHostRepeated   = badRequest("more than one Host field")
	errHost           = badRequest("malformed host")
	errLength         = badRequest("malformed Content-Length")
	errLengthsDiffer  = badRequest("conflicting Content-Length fields")
	errLengthAndCoded = badRequest("both Transfer-Encoding and Content-Length")
	errCodingEmpty    = badRequest("empty transfer coding")
	errCodingOrder    = badRequest("chunked must come once, as the last transfer coding")
	errCodingVersion  = badRequest("Transfer-Encoding in an HTTP/1.0 request")
	errChunkSize      = badRequest("malformed chunk size")
	errChunkExtension = badRequest("malformed chunk extension")
	errChunkEnding    = badRequest("chunk framing must end with CRLF")
	errChunkOverhead  = badRequest("too much chunk framing")

	errLineTooLong    = &Error{http.StatusRequestURITooLong, "request line too long"}
	errExpectation    = &Error{http.StatusExpectationFailed, "unsupported expectation"}
	errFieldsTooLarge = &Error{http.StatusRequestHeaderFieldsTooLarge, "fields too large"}
	errTooManyFields  = &Error{http.StatusRequestHeaderFieldsTooLarge, "too many fields"}
	errCodingUnknown  = &Error{http.StatusNotImplemented, "unsupported transfer coding"}
	errMajorVersion   = &Error{http.StatusHTTPVersionNotSupported, "unsupported HTTP version"}
)

func badRequest(reason string) *Error { return &Error{http.StatusBadRequest, reason} }
