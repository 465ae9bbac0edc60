package main

import (
	"bytes"
	"context"
	"net/http"
	"sync"

	"github.com/coder/websocket"
)

// buffers spares a body or a message an allocation, and an idle connection a buffer.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// acceptOptions compresses for the clients that ask, in the mode that keeps no compressor for a connection.
var acceptOptions = &websocket.AcceptOptions{CompressionMode: websocket.CompressionNoContextTakeover}

func acceptWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, acceptOptions)
	if err != nil {
		return // Accept has answered.
	}
	// Returning lets net/http drop the request and its goroutine's grown stack.
	go func() {
		defer func() { _ = conn.CloseNow() }() // It has failed already.
		for {
			// The library skips its timeout work for a context that cannot end.
			if echoMessage(context.Background(), conn) != nil {
				return
			}
		}
	}()
}

// echoMessage uses Write, which sends one frame where a Writer sends two.
func echoMessage(ctx context.Context, conn *websocket.Conn) error {
	kind, message, err := conn.Reader(ctx)
	if err != nil {
		return err
	}
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(message); err != nil {
		return err
	}
	return conn.Write(ctx, kind, buffer.Bytes())
}
