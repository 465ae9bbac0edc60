package delay

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestManyMessagesTakeOneRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip, text = 50 * time.Millisecond, "abcdefghij"
		client, near := net.Pipe()
		far, server := net.Pipe()
		defer client.Close()
		go Relay(near, far, roundTrip)
		go func() { _, _ = io.Copy(server, server) }()

		start, echo := time.Now(), make([]byte, len(text))
		for i := range len(text) {
			_, _ = io.WriteString(client, text[i:i+1])
		}
		if _, err := io.ReadFull(client, echo); err != nil || string(echo) != text || time.Since(start) != roundTrip {
			t.Errorf("got %q and %v after %v", echo, err, time.Since(start))
		}
	})
}
