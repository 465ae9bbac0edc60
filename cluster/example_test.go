package cluster_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/reactor"
)

func Example() {
	visits := cluster.NewLocal[int](nil) // each worker counts its own, without a lock

	c := cluster.New(cluster.Config{Workers: 2})
	ln := c.Listen("127.0.0.1:0", func(w *cluster.Worker, conn *reactor.Conn) reactor.Handler {
		*visits.Get(w)++
		if _, err := conn.Write(fmt.Appendln(nil, "visitor", *visits.Get(w))); err != nil {
			log.Print(err)
		}
		conn.Close()
		return reactor.Funcs{}
	})

	ctx, stop := context.WithCancel(context.Background())
	if err := c.Start(ctx); err != nil {
		log.Fatal(err)
	}

	client, err := net.Dial("tcp", ln.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	if _, err := io.Copy(os.Stdout, client); err != nil {
		log.Fatal(err)
	}
	client.Close()

	stop()
	fmt.Println("stopped:", c.Wait())
	// Output:
	// visitor 1
	// stopped: <nil>
}
