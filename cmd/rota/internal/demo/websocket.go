package demo

import (
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

func echoMessages() (server.HandlerFunc, error) {
	return websocket.New(websocket.Handler[struct{}]{
		Message: func(c *websocket.Conn[struct{}], m websocket.Message) error {
			_, err := c.Send(m)
			return err
		},
	})
}
