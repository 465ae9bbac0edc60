package demo

import (
	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/server"
)

// Proxy returns a TCP service that joins each client to upstream.
func Proxy(upstream string) server.TCPService {
	return server.TCPHandler[struct{}]{
		Open: func(c *server.Conn[struct{}]) error {
			far, err := c.Worker().Loop().DialStream(c.Task(), upstream)
			if err != nil {
				return err
			}
			return backpressure.Splice(c.Task(), c.Stream(), far)
		},
	}
}
