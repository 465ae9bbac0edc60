package websocket_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

func Example() {
	// Each connection's state is its count of messages.
	shout, err := websocket.New(websocket.Handler[int]{
		Message: func(c *websocket.Conn[int], m websocket.Message) error {
			c.State++
			_, err := c.Send(websocket.Message{Data: fmt.Appendf(nil, "%d: %s", c.State, bytes.ToUpper(m.Data))})
			return err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	mux := server.NewMux()
	mux.Handle("GET /shout", shout)

	srv := server.New(server.Config{})
	ln := srv.HTTP("127.0.0.1:0", mux)
	ctx, stop := context.WithCancel(context.Background())
	if err := srv.Start(ctx); err != nil {
		log.Fatal(err)
	}

	client, _, _, err := ws.Dial(ctx, "ws://"+ln.Addr().String()+"/shout")
	if err != nil {
		log.Fatal(err)
	}
	if err := wsutil.WriteClientText(client, []byte("hello")); err != nil {
		log.Fatal(err)
	}
	reply, err := wsutil.ReadServerText(client)
	fmt.Println(string(reply), err)

	client.Close()
	stop()
	fmt.Println(srv.Wait())
	// Output:
	// 1: HELLO <nil>
	// <nil>
}
