package websocket_test

// This file is the program that the test of a reload runs, as the test binary started again.

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

// controlVariable makes the test binary a service in process mode, with that control socket.
const controlVariable = "ROTA_TEST_CONTROL"

func countMessages(controlSocket string) error {
	ctx, restore := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer restore()
	counter, err := websocket.New(websocket.Handler[int]{
		Message: func(c *websocket.Conn[int], _ websocket.Message) error { c.State++; return nil },
		Close: func(c *websocket.Conn[int], cause error) {
			fmt.Fprintf(os.Stderr, "%v sent %d, then %v\n", c.RemoteAddr(), c.State, cause)
		},
	})
	if err != nil {
		return err
	}
	srv := server.New(server.Config{
		Mode: cluster.ProcessMode, Workers: 1, DrainSpread: 100 * time.Millisecond, MaxLag: time.Hour,
		Supervision: cluster.Supervision{ControlSocket: controlSocket, HangTimeout: time.Minute},
	})
	ln := srv.HTTP("127.0.0.1:0", counter)
	if err := srv.Start(ctx); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%v is at %v\n", srv.Role(), ln.Addr())
	return srv.Wait()
}
