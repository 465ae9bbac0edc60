//go:build linux

// Command nginx becomes the nginx in PATH, with a prefix of its own beside this
// binary. It inherits a listener, as it would from an older nginx in an upgrade.
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"os"
	"runtime"

	"github.com/rota/rota/bench/compare/internal/peer"
)

//go:embed nginx.conf
var configText string

type settings struct {
	Files, Forward     string
	Address, Cert, Key string
	Workers            int
	Root, HTTP2        bool
}

func init() { runtime.LockOSThread() } // For peer.Become.

func main() {
	s := settings{Root: os.Geteuid() == 0}
	flag.IntVar(&s.Workers, "workers", 1, "worker processes")
	flag.StringVar(&s.Cert, "cert", "", "PEM `file` of a certificate with which to serve HTTPS instead")
	flag.StringVar(&s.Key, "key", "", "PEM `file` of its key")
	flag.BoolVar(&s.HTTP2, "h2c", false, "serve HTTP/2")
	flag.StringVar(&s.Files, "files", "", "a `folder` to serve under /files/")
	flag.StringVar(&s.Forward, "forward", "", "`address` of the server to pass /up/ to")
	flag.Parse()

	listener := peer.ListenWeb(s.Cert)
	s.Address = listener.Addr().String()
	prefix, err := peer.WritePrefix(map[string]string{"nginx.conf": configText, "bytes": string(peer.Filler)}, s)
	if err != nil {
		peer.Fail(err)
	}
	peer.Fail(peer.Become([]string{"nginx", "-p", prefix, "-c", "nginx.conf", "-e", "stderr"}, listener,
		func(fd int) string { return fmt.Sprintf("NGINX=%d;", fd) }))
}
