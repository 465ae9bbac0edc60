package reactor

import (
	"encoding/json"
	"errors"
	"fmt"
)

// maxMessage bounds a message's JSON, which travels as one line.
const maxMessage = 4 << 20

// ErrMessageTooLarge means that a message between a parent and its child passed 4 MiB as JSON.
var ErrMessageTooLarge = errors.New("the message is larger than 4 MiB")

func encodeMessage[T any](message T) ([]byte, error) {
	line, err := json.Marshal(message)
	switch {
	case err != nil:
		return nil, fmt.Errorf("encode a message: %w", err)
	case len(line) > maxMessage:
		return nil, ErrMessageTooLarge
	}
	return append(line, '\n'), nil
}

func decodeMessage[T any](line []byte) (none T, err error) {
	var message T
	if err := json.Unmarshal(line, &message); err != nil {
		return none, fmt.Errorf("decode a message: %w", err)
	}
	return message, nil
}
