// Package gnetcompat runs a [gnet.EventHandler] for TCP, UDP or Unix sockets on Rota, where
// it gains backpressure, deadlines and TLS.
//
//	adapter := gnetcompat.New(handler, gnetcompat.Config{Ticker: true})
//	srv := server.New(server.Config{Workers: 1})
//	adapter.Listen(srv, "tcp://:7000")
//	err := adapter.Run(ctx, srv)
//
// A worker is what gnet calls an event loop. By default gnet has one and Rota has
// one for each core, so keep to one unless the handler ran with gnet's Multicore.
//
// The handler's [gnet.Conn] is safe from any goroutine, and nothing awaits. Off its loop, a Write is
// queued, and reading the input is an error. Bytes from Peek and Next are borrowed until
// the running callback returns, when debug mode overwrites them.
//
// # What changes
//
//   - Reading stops while a connection's output is full, and an AsyncWrite's
//     callback waits for room, so a slow peer slows its producer.
//   - A read deadline that passes closes the connection, as does a write deadline
//     with output unsent. OnClose's error matches [os.ErrDeadlineExceeded].
//   - Closing sends all that was written, without blocking the loop.
//   - A panic costs only its connection.
//   - Unconsumed input and queued calls have limits: see [Config].
//
// # What cannot carry over
//
// The [gnet.Engine] given to OnBoot and OnShutdown is empty: to stop, cancel Run's
// context or return [gnet.Shutdown]. There is no gnet.Client, Fd returns -1, and Dup,
// Register, Enroll and Schedule return gnet's ErrUnsupportedOp. docs/migrating.md has the whole list.
package gnetcompat
