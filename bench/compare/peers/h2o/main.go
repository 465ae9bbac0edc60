//go:build linux

// Command h2o becomes the h2o in PATH, in a directory of its own beside this
// binary. It inherits a listener, as it would from Server::Starter.
package main

import (
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/rota/rota/bench/compare/internal/peer"
)

//go:embed h2o.conf
var configText string

type settings struct {
	Files     string
	Port      int
	Cert, Key string
	Root      bool
}

func init() { runtime.LockOSThread() } // For peer.Become.

func main() {
	s := settings{Root: os.Geteuid() == 0}
	flag.StringVar(&s.Cert, "cert", "", "PEM `file` of a certificate with which to serve HTTPS instead")
	flag.StringVar(&s.Key, "key", "", "PEM `file` of its key")
	flag.Bool("h2c", true, "ignored: h2o always serves HTTP/2")
	flag.StringVar(&s.Files, "files", "", "a `folder` to serve under /files/")
	flag.Parse()

	listener := peer.ListenWeb(s.Cert)
	s.Port = listener.Addr().(*net.TCPAddr).Port
	prefix, err := peer.WritePrefix(map[string]string{"h2o.conf": configText, "plaintext": peer.Greeting}, s)
	if err := errors.Join(err, os.Chdir(prefix), setRoot()); err != nil {
		peer.Fail(err)
	}
	peer.Fail(peer.Become([]string{"h2o", "-c", "h2o.conf"}, listener,
		func(fd int) string { return fmt.Sprintf("SERVER_STARTER_PORT=%s=%d", listener.Addr(), fd) }))
}

// setRoot tells an h2o that was unpacked, and not installed, where its share directory is.
func setRoot() error {
	program, err := exec.LookPath("h2o")
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	return errors.Join(err, os.Setenv("H2O_ROOT", filepath.Dir(filepath.Dir(program))))
}
