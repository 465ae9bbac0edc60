package proxyproto

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"net"

	pires "github.com/pires/go-proxyproto"
)

// Sizes from the PROXY protocol's specification.
const (
	longestV1Header = 107
	v2FixedPart     = 16 // its last two bytes count the rest
)

type header struct {
	size          int          // 0 until all of it has arrived
	local, remote *net.TCPAddr // nil if the connection keeps its own
}

// parseHeader reads the header that p begins with.
func parseHeader(p []byte) (header, error) {
	size, err := headerSize(p)
	if size == 0 || size > len(p) {
		return header{}, err
	}
	// The library refuses a v2 header that leaves the family or the transport unspecified, which has no addresses to read.
	if bytes.HasPrefix(p, pires.SIGV2) && isUnspecified(p[len(pires.SIGV2)], p[len(pires.SIGV2)+1]) {
		return header{size: size}, nil
	}
	parsed, err := pires.Read(bufio.NewReaderSize(bytes.NewReader(p[:size]), size))
	if err != nil {
		return header{}, err
	}
	if remote, local, isTCP := parsed.TCPAddrs(); isTCP && parsed.Command.IsProxy() {
		return header{size, local, remote}, nil
	}
	return header{size: size}, nil
}

// isUnspecified takes the two bytes that follow the signature of version 2.
func isUnspecified(command, protocol byte) bool {
	const lastFamily, lastTransport = 3, 2 // Unix, and datagrams
	family, transport := protocol>>4, protocol&0xf
	known := command == byte(pires.LOCAL) || command == byte(pires.PROXY)
	return known && family <= lastFamily && transport <= lastTransport && (family == 0 || transport == 0)
}

// headerSize returns 0 until it can tell. The library cannot be asked, as it blocks until the rest arrives.
func headerSize(p []byte) (int, error) {
	mayBegin := func(signature []byte) bool { return bytes.HasPrefix(signature, p[:min(len(p), len(signature))]) }
	switch {
	case mayBegin(pires.SIGV1):
		size := bytes.IndexByte(p[:min(len(p), longestV1Header)], '\n') + 1
		if size == 0 && len(p) >= longestV1Header {
			return 0, pires.ErrVersion1HeaderTooLong
		}
		return size, nil
	case !mayBegin(pires.SIGV2):
		return 0, pires.ErrNoProxyProtocol
	case len(p) < v2FixedPart:
		return 0, nil
	}
	rest := binary.BigEndian.Uint16(p[v2FixedPart-2:])
	if rest > pires.MaxV2HeaderSize {
		return 0, pires.ErrInvalidLength
	}
	return v2FixedPart + int(rest), nil
}
