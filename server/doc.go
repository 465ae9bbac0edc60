// Package server serves HTTP, TCP and UDP on a cluster of event loops.
//
//	mux := server.NewMux()
//	mux.Handle("GET /hello/{name}", func(w *server.Response, r *server.Request) error {
//		return w.Text(http.StatusOK, "hello "+r.PathValue("name"))
//	})
//	srv := server.New(server.Config{})
//	srv.HTTP(":8080", mux)
//	err := srv.Run(ctx)
//
// # Handlers await, and never block
//
// A handler runs as a [scheduler.Task] on its connection's loop, which it shares
// with thousands of others. It may await: read the body, wait for room to write,
// sleep, or wait for a future. The loop serves others meanwhile. Between two
// awaits nothing else runs on that loop, so per-worker state ([cluster.Local])
// needs no lock.
//
// A call that blocks, such as a database query, [time.Sleep] or a channel
// receive, stops every connection of that worker. Give it to [scheduler.Offload],
// and slice a long computation with [scheduler.Each].
//
// # Existing code
//
// An [net/http.Handler] runs unchanged, on a goroutine, and may block: see
// [ListenAndServe], [FromHTTP] and [Mux.Mount]. [Server.NetListener] serves anything else.
//
// # TLS and pushing
//
// [Server.HTTPS] and [Server.TLS] take a config, such as that of [TLSFromFiles].
// [Topics] sends a message from any goroutine to the connections that subscribe.
//
// # Overload
//
// [Guard] and [GuardFrames] bound how many handlers run at once. A loop that
// stays behind sheds requests by itself; see [Config.MaxLag].
//
// # What belongs to whom
//
// A [Request] and its [Response] last until the handler returns, for any goroutine, and
// then give errors and zero values. Strings and contexts that they return are yours for ever. A []byte is
// yours too, unless its doc comment says that it is borrowed.
package server
