package main

import "net"

const echoBufferSize = 4 << 10

func serveEcho(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go echo(conn)
	}
}

// echo avoids io.Copy, which would splice through a pipe: that is slower for
// small messages.
func echo(conn net.Conn) {
	defer conn.Close()
	buffer := make([]byte, echoBufferSize)
	for {
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		if _, err := conn.Write(buffer[:n]); err != nil {
			return
		}
	}
}
