package cluster

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"net"

	"github.com/pires/go-proxyproto"
)

// Sizes from the PROXY protocol's specification.
const (
	longestV1Header = 107
	v2FixedPart     = 16 // its last two bytes count the rest
)

type proxyHeader struct {
	size          int          // 0 until all of it has arrived
	local, remote *net.TCPAddr // nil if the connection keeps its own
}

// parseProxyHeader reads the header that p begins with.
func parseProxyHeader(p []byte) (proxyHeader, error) {
	size, err := proxyHeaderSize(p)
	if size == 0 || size > len(p) {
		return proxyHeader{}, err
	}
	parsed, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(p[:size]), size))
	if err != nil {
		return proxyHeader{}, err
	}
	if remote, local, isTCP := parsed.TCPAddrs(); isTCP && parsed.Command.IsProxy() {
		return proxyHeader{size, local, remote}, nil
	}
	return proxyHeader{size: size}, nil
}

// proxyHeaderSize returns 0 until it can requestDrain. Package proxyproto cannot be asked: it blocks for what is missing.
func proxyHeaderSize(p []byte) (int, error) {
	mayBegin := func(signature []byte) bool { return bytes.HasPrefix(signature, p[:min(len(p), len(signature))]) }
	switch {
	case mayBegin(proxyproto.SIGV1):
		size := bytes.IndexByte(p[:min(len(p), longestV1Header)], '\n') + 1
		if size == 0 && len(p) >= longestV1Header {
			return 0, proxyproto.ErrVersion1HeaderTooLong
		}
		return size, nil
	case !mayBegin(proxyproto.SIGV2):
		return 0, proxyproto.ErrNoProxyProtocol
	case len(p) < v2FixedPart:
		return 0, nil
	}
	rest := binary.BigEndian.Uint16(p[v2FixedPart-2:])
	if rest > proxyproto.MaxV2HeaderSize {
		return 0, proxyproto.ErrInvalidLength
	}
	return v2FixedPart + int(rest), nil
}
