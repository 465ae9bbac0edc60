package gnetcompat

import (
	"reflect"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

// rawField is where a server.Conn keeps its reactor.Conn, which it has no method to give.
var rawField = func() int {
	for field := range reflect.TypeFor[server.Conn[conn]]().Fields() {
		if field.Type == reflect.TypeFor[*reactor.Conn]() {
			return field.Index[0]
		}
	}
	panic("gnetcompat: server.Conn no longer holds a *reactor.Conn")
}()

// rawConn returns the connection under c, for the state of its output and its socket's buffers.
func rawConn(c *server.Conn[conn]) *reactor.Conn {
	return (*reactor.Conn)(reflect.ValueOf(c).Elem().Field(rawField).UnsafePointer())
}
