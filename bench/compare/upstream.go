//go:build linux

package main

import (
	"net"
	"sync"
)

// serveUpstream gives each connection to serve, which must return once its peer has gone.
func serveUpstream(serve func(net.Conn)) (address string, stop func(), err error) {
	ln, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	return ln.Addr().String(), func() {
		ln.Close()
		serving.Wait()
	}, nil
}
