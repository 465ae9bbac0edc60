package gnetcompat_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/gnetcompat"
)

// shouter is a gnet handler that knows nothing of Rota.
type shouter struct{ gnet.BuiltinEventEngine }

func (*shouter) OnTraffic(c gnet.Conn) gnet.Action {
	_ = c.SetReadDeadline(time.Now().Add(time.Minute)) // which gnet itself would refuse
	p, _ := c.Next(-1)
	_, _ = c.Write(bytes.ToUpper(p))
	return gnet.None
}

// OnClose ends the example after one client.
func (*shouter) OnClose(gnet.Conn, error) gnet.Action { return gnet.Shutdown }

func Example() {
	adapter := gnetcompat.New(new(shouter), gnetcompat.Config{})
	listening := make(chan struct{})
	srv := server.New(server.Config{Workers: 1, OnStart: func(*scheduler.Task, *cluster.Worker) error {
		close(listening)
		return nil
	}})
	ln := adapter.Listen(srv, "tcp://127.0.0.1:0")

	answers := make(chan string)
	go func() {
		<-listening
		answers <- ask(ln.Addr(), "hello")
	}()
	if err := adapter.Run(context.Background(), srv); err != nil {
		log.Fatal(err)
	}
	fmt.Println(<-answers)
	// Output: HELLO
}

func ask(addr net.Addr, question string) string {
	conn, err := net.Dial("tcp", addr.String())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, question)
	_ = conn.(*net.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}
