package demo

import "github.com/rota/rota/server"

// Echo returns a TCP service that sends back what it receives. The server stops
// reading while the client is behind, and closes once a half-closed client has everything.
func Echo() server.TCPService {
	return server.TCPHandler[struct{}]{
		Frame: func(c *server.Conn[struct{}], data []byte) error {
			_, err := c.Write(data)
			return err
		},
		Save:    func(*server.Conn[struct{}]) (server.SavedState, error) { return server.SavedState{}, nil },
		Restore: func(*server.Conn[struct{}], server.SavedState) error { return nil },
	}
}

// EchoUDP returns a UDP handler that sends each datagram back.
func EchoUDP() server.UDPHandler {
	return server.UDPHandler{Datagram: server.UDPPeer.Write}
}
