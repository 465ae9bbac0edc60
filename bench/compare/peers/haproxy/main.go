//go:build linux

// Command haproxy becomes the HAProxy in PATH, as a reverse proxy on a listener that it inherits.
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/rota/rota/bench/compare/internal/peer"
)

//go:embed haproxy.cfg
var configText string

func init() { runtime.LockOSThread() } // For peer.Become.

func main() {
	forward := flag.String("forward", "", "`address` of the server to pass requests to")
	flag.Parse()

	prefix, err := peer.WritePrefix(map[string]string{"haproxy.cfg": configText}, *forward)
	if err != nil {
		peer.Fail(err)
	}
	peer.Fail(peer.Become([]string{"haproxy", "-db", "-f", filepath.Join(prefix, "haproxy.cfg")}, peer.Listen("http"),
		func(fd int) string { return fmt.Sprint("LISTENER=", fd) }))
}
