// Command kv is an in-memory key-value server that speaks enough of the Redis
// protocol for redis-cli and redis-benchmark: PING, SET, GET and DEL.
//
//	go run ./examples/kv
//	redis-benchmark -p 6380 -t set,get
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/rota/rota/server"
)

// store is shared by all workers. Its lock is held too briefly to count as blocking.
type store struct {
	mu     sync.Mutex
	values map[string]string
}

func (s *store) execute(name string, args [][]byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case name == "PING" && len(args) == 0:
		return "+PONG\r\n"
	case name == "SET" && len(args) == 2:
		s.values[string(args[0])] = string(args[1])
		return "+OK\r\n"
	case name == "GET" && len(args) == 1:
		if value, found := s.values[string(args[0])]; found {
			return bulk(value)
		}
		return "$-1\r\n"
	case name == "DEL" && len(args) > 0:
		before := len(s.values)
		for _, key := range args {
			delete(s.values, string(key))
		}
		return fmt.Sprintf(":%d\r\n", before-len(s.values))
	case name == "CONFIG" && len(args) == 2: // redis-benchmark asks about persistence, and there is none
		return "*2\r\n" + bulk(string(args[1])) + bulk("")
	default:
		return fmt.Sprintf("-ERR unknown command %.40q, or the wrong number of arguments\r\n", name)
	}
}

func service() server.TCPService {
	db := &store{values: map[string]string{}}
	return server.TCPHandler[struct{}]{
		Framing: commands{},
		Frame: func(c *server.Conn[struct{}], frame []byte) error {
			words, _, err := parse(frame)
			if len(words) > 0 {
				_, err = c.WriteFrame([]byte(db.execute(strings.ToUpper(string(words[0])), words[1:])))
			}
			return err
		},
	}
}

func main() {
	listen := flag.String("listen", "127.0.0.1:6380", "the address to serve")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	srv := server.New(server.Config{})
	srv.TCP(*listen, service())
	if err := srv.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
