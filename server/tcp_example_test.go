package server_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"time"

	"github.com/rota/rota/server"
)

// A line protocol whose first line is a login. Later lines wait while it is checked.
func ExampleTCPHandler() {
	type session struct{ user string }

	srv := server.New(server.Config{})
	ln := srv.TCP("127.0.0.1:0", server.TCPHandler[session]{
		Framing:     server.Lines{},
		MaxFrame:    1 << 10,
		IdleTimeout: time.Minute,
		Frame: func(c *server.Conn[session], line []byte) error {
			if c.State.user == "" {
				c.State.user = string(line)             // a copy: the line is only borrowed
				return c.Task().Sleep(time.Millisecond) // stands for a look-up
			}
			_, err := c.WriteFrame(fmt.Appendf(nil, "%s says %s", c.State.user, line))
			return err
		},
	})
	ctx, stop := context.WithCancel(context.Background())
	if err := srv.Start(ctx); err != nil {
		log.Fatal(err)
	}

	client, err := net.Dial("tcp", ln.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Fprint(client, "ada\nhello\ngoodbye\n")
	_ = client.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(os.Stdout, client)

	stop()
	fmt.Println("stopped:", srv.Wait())
	// Output:
	// ada says hello
	// ada says goodbye
	// stopped: <nil>
}
