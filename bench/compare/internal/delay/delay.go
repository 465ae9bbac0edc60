// Package delay makes loopback behave like a long link with no limit on its bandwidth.
package delay

import (
	"bytes"
	"net"
	"sync"
	"time"
)

const (
	readSize = 256 << 10
	// maxPieces is more than any sender has in flight, so that only the server's windows hold it back.
	maxPieces = 1 << 16
)

type piece struct {
	data []byte
	due  time.Time
}

// Relay copies between a and b, half a round trip late each way. When either ends, it closes both and returns.
func Relay(a, b net.Conn, roundTrip time.Duration) {
	var ways sync.WaitGroup
	for from, to := range map[net.Conn]net.Conn{a: b, b: a} {
		line := make(chan piece, maxPieces)
		ways.Go(func() { take(from, line, roundTrip/2) })
		ways.Go(func() { deliver(to, line) })
	}
	ways.Wait()
}

func take(from net.Conn, line chan<- piece, delay time.Duration) {
	defer close(line)
	for buffer := make([]byte, readSize); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		line <- piece{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}

func deliver(to net.Conn, line <-chan piece) {
	defer to.Close()
	for p := range line {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // Its reader sees a failure too.
	}
}
