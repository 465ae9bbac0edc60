// Package cluster spreads connections over workers, each with its own event
// loop. It knows no application protocol; package server adds those.
//
// An acceptor deals new connections to the workers by a [Policy]. It has a loop of its
// own, so a busy worker cannot hold up accepting. It skips a worker that has not
// polled for 50 ms, and takes back what that worker has not picked up. At a
// connection limit, clients wait in the kernel's backlog until a connection closes or makes way.
//
// A connection stays on its worker, except that package server's HTTP/1 connections can move
// between two requests. Nothing else runs on a worker between two awaits,
// so state in a [Local] needs no lock. A [Channel] carries messages between workers.
//
// # Processes
//
// In [ProcessMode] the acceptor is a primary, which runs the program again for
// each worker; [Cluster.Role] tells them apart. It replaces a worker that dies,
// hangs or grows too large, as [Supervision] says, and all of them at SIGHUP or
// [Cluster.Reload]. Limits and variables then belong to each process.
//
// # Stopping
//
// When the context given to [Cluster.Start] or [Cluster.Run] ends, and
// [Config.DrainDelay] has passed:
//
//  1. Clients that are already waiting are accepted, as far as the connection
//     limits allow, and the listeners close.
//  2. Each worker cancels [Worker.Draining] and calls every [DrainingHandler].
//  3. It waits for its accepted connections to close.
//  4. It runs [Config.OnStop], closes its dialled connections, and cancels its remaining tasks.
//
// After [Config.DrainTimeout] every connection that is left, accepted or dialled,
// is aborted. Handlers and hooks then get as long again, but at least 1 s and at
// most 5 s, before their loop is cancelled and [Cluster.Wait] returns without them.
package cluster
