// Command gws is the lxzan/gws peer: a WebSocket echo, or a room in which each message goes to everybody.
package main

import (
	"bufio"
	"flag"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/lxzan/gws"

	"github.com/rota/rota/bench/compare/internal/peer"
)

// readBuffer is an eighth of the default, as every connection keeps one. Larger messages bypass it.
const readBuffer = 512

func main() {
	broadcast := flag.Bool("broadcast", false, "send each message to every connection, and not back")
	flag.Parse()
	var handler gws.Event = echo{}
	if *broadcast {
		handler = new(room)
	}
	// Without context takeover, which is the default, a connection keeps no window and a broadcast updates none.
	server := gws.NewServer(handler, &gws.ServerOption{
		ReadBufferSize: readBuffer, PermessageDeflate: gws.PermessageDeflate{Enabled: true, PoolSize: 1},
	})
	server.OnRequest = func(conn net.Conn, input *bufio.Reader, r *http.Request) {
		if socket, err := server.GetUpgrader().UpgradeFromConn(conn, input, r); err == nil { // Otherwise it has answered.
			go socket.ReadLoop() // Returning drops the request, and the stack that parsing it grew.
		}
	}
	peer.Fail(server.RunListener(peer.Listen("http")))
}

type echo struct{ gws.BuiltinEventHandler }

func (echo) OnMessage(socket *gws.Conn, message *gws.Message) {
	defer message.Close()
	_ = socket.WriteMessage(message.Opcode, message.Bytes()) // A failure closes the connection.
}

type room struct {
	gws.BuiltinEventHandler
	mu      sync.Mutex
	members []*gws.Conn
}

func (r *room) OnOpen(socket *gws.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = append(r.members, socket)
}

func (r *room) OnClose(socket *gws.Conn, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = slices.DeleteFunc(r.members, func(member *gws.Conn) bool { return member == socket })
}

// OnMessage leaves message to the collector, as the writes that use it end later.
func (r *room) OnMessage(_ *gws.Conn, message *gws.Message) {
	broadcaster := gws.NewBroadcaster(message.Opcode, message.Bytes())
	defer broadcaster.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, member := range r.members {
		_ = broadcaster.Broadcast(member) // The client misses what is not sent.
	}
}
