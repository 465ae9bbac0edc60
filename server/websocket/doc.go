// Package websocket serves WebSocket connections (RFC 6455) on the loop, with optional compression (RFC 7692).
//
//	echo, err := websocket.New(websocket.Handler[struct{}]{
//		Message: func(c *websocket.Conn[struct{}], m websocket.Message) error {
//			_, err := c.Send(m)
//			return err
//		},
//	})
//	...
//	mux.Handle("GET /ws", echo)
//
// A handler gets whole messages, in order. Pings, fragments, UTF-8 and the closing
// handshake are seen to here. An idle connection holds no goroutine, task, buffer or compressor.
//
// The next message waits while the handler awaits, and while the output is full, so a
// handler that only replies needs no care. To push, subscribe the connection to a
// [server.Topics], or send from a task of your own, which stops when Send reports false
// and goes on after [Conn.WaitDrain]. Do not loop in Open: nothing is read until it returns.
//
// A browser lets any page open a WebSocket, and sends its cookies with it. So pages
// of other origins are refused, unless [Handler.Origins] lists them.
package websocket
