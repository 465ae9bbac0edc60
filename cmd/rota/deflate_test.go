package main

import (
	"bufio"
	"bytes"
	"compress/flate"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/gobwas/ws"
)

func TestWebSocketAgreesToCompression(t *testing.T) {
	const syncMarker, lastBlock = "\x00\x00\xff\xff", "\x01\x00\x00\xff\xff"
	conn := startDemo(t).dial("http")
	send(t, conn, "GET /ws HTTP/1.1\r\nHost: demo\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"+
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Extensions: permessage-deflate; client_max_window_bits\r\n\r\n")
	input := bufio.NewReader(conn)
	response, err := http.ReadResponse(input, nil)
	must(t, err)
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Sec-WebSocket-Extensions"), "permessage-deflate") {
		t.Fatalf("the reply is %s, %v", response.Status, response.Header)
	}

	text := strings.Repeat("héllo ", 1000)
	var packed bytes.Buffer
	compressor, err := flate.NewWriter(&packed, flate.BestSpeed)
	must(t, err)
	send(t, compressor, text)
	must(t, compressor.Flush())
	frame := ws.NewTextFrame(bytes.TrimSuffix(packed.Bytes(), []byte(syncMarker)))
	frame.Header.Rsv = ws.Rsv(true, false, false)
	must(t, ws.WriteFrame(conn, ws.MaskFrame(frame)))

	header, err := ws.ReadHeader(input)
	must(t, err)
	if !header.Rsv1() || header.Length > int64(len(text)/10) {
		t.Fatalf("the echo is not compressed: %+v", header)
	}
	if got := readAll(t, flate.NewReader(io.MultiReader(io.LimitReader(input, header.Length), strings.NewReader(syncMarker+lastBlock)))); got != text {
		t.Errorf("the echo is %.80q", got)
	}
}
