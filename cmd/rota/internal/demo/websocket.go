package demo

import (
	"fmt"
	"os"
	"strconv"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

func echoMessages() (server.HandlerFunc, error) {
	type conn = websocket.Conn[struct{}]
	return websocket.New(websocket.Handler[struct{}]{
		Name:        "echo",
		Compression: true,
		Message: func(c *conn, m websocket.Message) error {
			_, err := c.Send(m)
			return err
		},
		Save:    func(*conn) (server.SavedState, error) { return server.SavedState{}, nil },
		Restore: func(*conn, server.SavedState) error { return nil },
	})
}

func countMessages() (server.HandlerFunc, error) {
	type conn = websocket.Conn[int]
	const version = 1
	return websocket.New(websocket.Handler[int]{
		Name: "count",
		Message: func(c *conn, _ websocket.Message) error {
			c.State++
			_, err := c.Send(websocket.Message{Data: fmt.Appendf(nil, "%d %d", c.State, os.Getpid())})
			return err
		},
		Save: func(c *conn) (server.SavedState, error) {
			return server.SavedState{Version: version, Data: []byte(strconv.Itoa(c.State))}, nil
		},
		Restore: func(c *conn, saved server.SavedState) (err error) {
			if saved.Version != version {
				return fmt.Errorf("this release knows only version %d", version)
			}
			c.State, err = strconv.Atoi(string(saved.Data))
			return err
		},
	})
}
