package peer

import (
	"encoding/binary"
	"io"
)

// DeviceToken is what devices log in to a gateway with.
const DeviceToken = "compare"

// PrefixSize is the width of the length that begins a gateway's frame.
const PrefixSize = 2

// Frame puts a message after its length, as examples/gateway does.
func Frame(message string) []byte {
	return append(binary.BigEndian.AppendUint16(make([]byte, 0, PrefixSize+len(message)), uint16(len(message))), message...)
}

// ReadFrame returns the next frame's message.
func ReadFrame(r io.Reader) (string, error) {
	var prefix [PrefixSize]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return "", err
	}
	message := make([]byte, binary.BigEndian.Uint16(prefix[:]))
	_, err := io.ReadFull(r, message)
	return string(message), err
}
