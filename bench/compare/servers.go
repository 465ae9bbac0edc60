//go:build linux

package main

import (
	"context"
	"slices"

	"github.com/rota/rota/bench/compare/internal/proc"
)

// The servers' names.
const (
	rota        = "rota"
	rotaNoUring = "rota-no-uring"
	netHTTP     = "net/http"
	fasthttp    = "fasthttp"
	gnet        = "gnet"
	gws         = "gws"
	netUDP      = "net-udp"
	node        = "node"
	nginx       = "nginx"
	h2o         = "h2o"
	haproxy     = "haproxy"
	wrk         = "wrk" // No server, but a contestant among load generators.
	floor       = "floor"
)

// The protocols, as servers announce them.
const (
	httpProtocol  = "http"
	echoProtocol  = "echo"
	proxyProtocol = "proxy" // Rota serves it if the row has an upstream.
	httpsProtocol = "https" // Served when given a certificate.
	udpProtocol   = "udp"   // Served when given --udp.
)

// server says how to build and run one contestant. Each is its own binary, so
// none carries another's libraries in its heap.
type server struct {
	name         string
	protocols    []string
	module       string // The directory to build in, relative to this one.
	pkg          string // Empty if the program that it needs is the binary.
	tags         string
	needs        string // A program, without which the server is skipped.
	args, env    []string
	httpsArgs    []string // What it needs, beyond a certificate, to serve HTTPS.
	takesWorkers bool     // Whether it needs --workers to use several cores.
	compiles     bool     // Whether it speeds up for seconds as it runs.
	guest        bool     // Whether it takes part only in rows that name it.

	binary string // Empty until it is built or given.
	absent bool

	// Set for one row.
	mode    string // Of a demo that has a setup.
	workers int    // 0 if it is not told.
	files   int    // The limit on descriptors; 0 to inherit it.
}

var (
	httpOnly    = []string{httpProtocol}
	httpAndEcho = []string{httpProtocol, echoProtocol}
)

var allServers = []server{
	demoServer,
	withoutUring(demoServer),
	netHTTPServer,
	{name: fasthttp, protocols: httpOnly, pkg: "./peers/fasthttp"},
	gnetServer,
	gwsServer,
	{name: netUDP, protocols: []string{udpProtocol}, pkg: "./peers/netudp", guest: true},
	{name: node, protocols: httpAndEcho, needs: "node", args: []string{"peers/node/server.js"}, takesWorkers: true, compiles: true},
	{name: nginx, protocols: httpOnly, needs: "nginx", pkg: "./peers/nginx", takesWorkers: true},
	{name: h2o, protocols: httpOnly, needs: "h2o", pkg: "./peers/h2o", guest: true},
	{name: haproxy, protocols: httpOnly, needs: "haproxy", pkg: "./peers/haproxy", guest: true},
	floorServer,
	{name: wrk, needs: "wrk"},
}

var (
	demoServer = server{
		name: rota, protocols: httpAndEcho, module: "../..", pkg: "./cmd/rota", takesWorkers: true,
		args:      []string{"demo", "--http", "127.0.0.1:0", "--echo", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--workers", "1"},
		httpsArgs: []string{"--https", "127.0.0.1:0"},
	}
	netHTTPServer = server{name: netHTTP, protocols: httpAndEcho, pkg: "./peers/nethttp"}
	// These tags turn on gnet's faster poller and connection table.
	gnetServer  = server{name: gnet, protocols: httpAndEcho, pkg: "./peers/gnet", tags: "poll_opt,gc_opt", takesWorkers: true}
	gwsServer   = server{name: gws, protocols: httpOnly, pkg: "./peers/gws", guest: true}
	floorServer = server{name: floor, protocols: httpAndEcho, pkg: "./peers/floor", guest: true}
)

func withoutUring(s server) server {
	s.name, s.env, s.guest = rotaNoUring, []string{"ROTA_IO_URING=off"}, true
	return s
}

func (s server) String() string { return s.name }

func (s server) start(ctx context.Context, core int) (*proc.Server, error) {
	command := slices.Concat([]string{s.binary}, s.args)
	if s.env != nil {
		command = slices.Concat([]string{"env"}, s.env, command)
	}
	if s.files > 0 {
		command = proc.WithFileLimit(s.files, command)
	}
	return proc.Start(ctx, core, command, s.protocols)
}
