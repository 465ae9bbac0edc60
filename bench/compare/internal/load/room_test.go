//go:build linux

package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/coder/websocket"
)

func TestEachMessageIsAKibibyteOfOtherJSON(t *testing.T) {
	for n := range 200 {
		if text := quotes(n); len(text) != 1024 || !json.Valid(text) || bytes.Equal(text, quotes(n+1)) {
			t.Fatalf("message %d has %d bytes: %s", n, len(text), text)
		}
	}
}

// serveRoom passes each message through alter for its third member.
func serveRoom(t *testing.T, mode websocket.CompressionMode, threshold int, alter func([]byte) []byte) (port int) {
	var mu sync.Mutex
	var members []*websocket.Conn
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: mode, CompressionThreshold: threshold})
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		mu.Lock()
		members = append(members, conn)
		mu.Unlock()
		for {
			kind, message, err := conn.Read(t.Context())
			if err != nil {
				return
			}
			mu.Lock()
			for i, member := range members {
				if i == 2 {
					message = alter(message)
				}
				_ = member.Write(t.Context(), kind, message)
			}
			mu.Unlock()
		}
	}))
	t.Cleanup(site.Close)
	return site.Listener.Addr().(*net.TCPAddr).Port
}

func TestARoomChecksEveryDelivery(t *testing.T) {
	const on, off = websocket.CompressionNoContextTakeover, websocket.CompressionDisabled
	for name, c := range map[string]struct {
		port       int
		compressed bool
		want       error
	}{
		"plain":                {serveRoom(t, on, 0, bytes.Clone), false, nil},
		"compressed":           {serveRoom(t, on, 0, bytes.Clone), true, nil},
		"altered":              {serveRoom(t, on, 0, bytes.ToUpper), false, ErrWrongReply},
		"altered, compressed":  {serveRoom(t, on, 0, bytes.ToUpper), true, ErrWrongReply},
		"not agreed":           {serveRoom(t, off, 0, bytes.Clone), true, ErrWrongReply},
		"agreed, and not done": {serveRoom(t, on, 4096, bytes.Clone), true, ErrWrongReply},
	} {
		room := &Room{Port: c.port, Compressed: c.compressed}
		var result Result
		err := room.GrowTo(t.Context(), 3)
		if err == nil {
			result, _, err = room.Broadcast(t.Context(), 0)
		}
		room.Close()
		if !errors.Is(err, c.want) || err == nil && result.Replies != 3 {
			t.Errorf("%s: got %d deliveries and %v, want %v", name, result.Replies, err, c.want)
		}
	}
}
