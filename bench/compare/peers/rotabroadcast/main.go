// Command rotabroadcast stands in for "rota demo" in the broadcast rows, as the demo's
// WebSockets subscribe to nothing. Each message goes to everybody, through a topic.
package main

import (
	"context"

	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

const topic = "room"

func main() {
	topics, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		peer.Fail(err)
	}
	type conn = websocket.Conn[struct{}]
	room, err := websocket.New(websocket.Handler[struct{}]{
		Compression: true,
		Open:        func(c *conn) error { return c.Subscribe(topics, topic) },
		Message:     func(_ *conn, m websocket.Message) error { return topics.Publish(topic, m.Data) },
	})
	if err != nil {
		peer.Fail(err)
	}
	mux := server.NewMux()
	mux.Handle("GET /ws", room)
	srv := server.New(server.Config{Workers: 1})
	listener := srv.HTTP(peer.Address, mux)
	if err := srv.Start(context.Background()); err != nil {
		peer.Fail(err)
	}
	peer.Announce("http", listener.Addr().String())
	peer.Fail(srv.Wait())
}
