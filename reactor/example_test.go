package reactor_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// An echo server and its client share one loop, which ends when both have closed.
func Example() {
	loop, err := reactor.New(reactor.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ln, err := loop.Listen("127.0.0.1:0", func(*reactor.Conn) reactor.Handler {
		return reactor.Funcs{Data: func(c *reactor.Conn, p []byte) {
			_, _ = c.Write(p) // reading stops by itself while output is full
		}}
	})
	if err != nil {
		log.Fatal(err)
	}

	var reply []byte
	loop.Dial(context.Background(), ln.Addr().String(), reactor.Funcs{
		Data: func(_ *reactor.Conn, p []byte) { reply = append(reply, p...) },
		Close: func(_ *reactor.Conn, err error) {
			fmt.Println(string(reply), err)
			ln.Close()
		},
	}).OnSettled(func(c *reactor.Conn, err error) {
		if err != nil {
			log.Fatal(err)
		}
		_, _ = c.Write([]byte("hello")) // Close reports any loss
		c.CloseWrite()
	})

	if err := loop.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: hello <nil>
}

// A task sends a megabyte, no faster than its peer takes it.
func ExampleConn_WaitDrain() {
	loop, err := reactor.New(reactor.Config{})
	if err != nil {
		log.Fatal(err)
	}
	var ln *reactor.Listener
	ln, err = loop.Listen("127.0.0.1:0", func(*reactor.Conn) reactor.Handler {
		ln.Close() // one client is enough
		total := 0
		return reactor.Funcs{
			Data:  func(_ *reactor.Conn, p []byte) { total += len(p) },
			Close: func(*reactor.Conn, error) { fmt.Println("received", total) },
		}
	})
	if err != nil {
		log.Fatal(err)
	}

	scheduler.Go(context.Background(), loop.Loop, func(t *scheduler.Task) (struct{}, error) {
		c, err := loop.Dial(t.Context(), ln.Addr().String(), nil).Await(t)
		if err != nil {
			return struct{}{}, err
		}
		defer c.Close()
		row := make([]byte, 1000)
		for i := 0; i < 1000 && err == nil; i++ {
			if _, err = c.Write(row); err == nil {
				err = c.WaitDrain(t)
			}
		}
		return struct{}{}, err
	})

	if err := loop.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: received 1000000
}
