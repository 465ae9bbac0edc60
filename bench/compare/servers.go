//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/rota/rota/bench/compare/internal/proc"
)

// The servers' names.
const (
	rota     = "rota"
	netHTTP  = "net/http"
	fasthttp = "fasthttp"
	gnet     = "gnet"
	node     = "node"
)

// The protocols, as servers announce them.
const (
	httpProtocol  = "http"
	echoProtocol  = "echo"
	proxyProtocol = "proxy" // Rota serves it if the row has an upstream.
	httpsProtocol = "https" // Rota and net/http serve it when given a certificate.
)

// server says how to build and run one contestant. Each is its own binary, so
// none carries another's libraries in its heap.
type server struct {
	name        string
	protocols   []string
	module      string // The directory to build in, relative to this one.
	pkg         string
	tags        string
	args        []string
	httpsArgs   []string // What it needs, beyond a certificate, to serve HTTPS.
	binary      string   // Empty until it is built or given.
	interpreter string   // If set, this program is the binary, and nothing is built.
	guest       bool     // Whether it takes part only in rows that name it.

	// Set for one row.
	mode  string // Of a demo that has a setup.
	files int    // The limit on descriptors; 0 to inherit it.
}

var allServers = []server{
	{
		name: rota, protocols: []string{httpProtocol, echoProtocol}, module: "../..", pkg: "./cmd/rota",
		args:      []string{"demo", "--http", "127.0.0.1:0", "--echo", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--workers", "1"},
		httpsArgs: []string{"--https", "127.0.0.1:0"},
	},
	{name: netHTTP, protocols: []string{httpProtocol, echoProtocol}, pkg: "./peers/nethttp"},
	{name: fasthttp, protocols: []string{httpProtocol}, pkg: "./peers/fasthttp"},
	gnetServer,
	{name: node, protocols: []string{httpProtocol}, interpreter: "node", args: []string{"peers/node/cluster.js"}, guest: true},
}

var (
	// These tags turn on gnet's faster poller and connection table.
	gnetServer = server{name: gnet, protocols: []string{httpProtocol, echoProtocol}, pkg: "./peers/gnet", tags: "poll_opt,gc_opt"}
	// rotaRelay takes the demo's place in a row that relays.
	rotaRelay = server{name: rota, protocols: []string{httpProtocol}, pkg: "./peers/rotarelay"}
)

func (s server) String() string { return s.name }

func (s server) start(ctx context.Context, core int) (*proc.Server, error) {
	command := append([]string{s.binary}, s.args...)
	if s.files > 0 {
		command = proc.WithFileLimit(s.files, command)
	}
	return proc.Start(ctx, core, command, s.protocols)
}

// absence says why the server cannot run here, or is empty.
func (s server) absence() string {
	if s.interpreter != "" && s.binary == "" {
		return "skipped, as " + s.interpreter + " is not in PATH"
	}
	return ""
}

// buildAll returns the servers with a binary each, building into dir those
// that have none.
func buildAll(ctx context.Context, servers []server, dir string) ([]server, error) {
	built := slices.Clone(servers)
	for i, s := range built {
		if s.binary != "" {
			continue
		}
		if s.interpreter != "" {
			built[i].binary, _ = exec.LookPath(s.interpreter) // Without it, the server is absent.
			continue
		}
		built[i].binary = filepath.Join(dir, strconv.Itoa(i)+"-"+filepath.Base(s.pkg))
		cmd := exec.CommandContext(ctx, "go", "build", "-tags="+s.tags, "-o", built[i].binary, s.pkg)
		cmd.Dir = s.module
		// An interrupt lets the go command end its compilers; a kill would not.
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
		if output, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("build %s from bench/compare: %w\n%s", s, err, output)
		}
	}
	return built, nil
}
