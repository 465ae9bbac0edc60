//go:build linux

// Command nginx becomes the nginx in PATH, with a prefix of its own beside this
// binary. nginx cannot choose a free port, so it inherits a listener, as it would
// from an older nginx in an upgrade.
package main

import (
	"bytes"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"text/template"

	"github.com/rota/rota/bench/compare/internal/peer"
)

//go:embed nginx.conf
var configText string

type settings struct {
	Address, Cert, Key string
	Workers            int
	Root               bool
}

// Only the first thread has the signal that ends it with the harness, and exec keeps only the caller's.
func init() { runtime.LockOSThread() }

func main() {
	s := settings{Root: os.Geteuid() == 0}
	flag.IntVar(&s.Workers, "workers", 1, "worker processes")
	flag.StringVar(&s.Cert, "cert", "", "PEM `file` of a certificate with which to serve HTTPS instead")
	flag.StringVar(&s.Key, "key", "", "PEM `file` of its key")
	flag.Parse()
	peer.Fail(become(s))
}

func become(s settings) error {
	program, err := exec.LookPath("nginx")
	if err != nil {
		return err
	}
	protocol := "http"
	if s.Cert != "" {
		protocol = "https"
	}
	listener := peer.Listen(protocol).(*net.TCPListener)
	s.Address = listener.Addr().String()
	prefix, err := writePrefix(s)
	if err != nil {
		return err
	}
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		var inherited int
		if inherited, err = syscall.Dup(int(fd)); err == nil { // The copy stays open across exec.
			err = syscall.Exec(program, []string{"nginx", "-p", prefix, "-c", "nginx.conf", "-e", "stderr"},
				append(os.Environ(), fmt.Sprintf("NGINX=%d;", inherited)))
		}
	})
	return errors.Join(controlErr, err)
}

func writePrefix(s settings) (string, error) {
	var config bytes.Buffer
	if err := template.Must(template.New("").Parse(configText)).Execute(&config, s); err != nil {
		return "", err
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	prefix, err := os.MkdirTemp(filepath.Dir(self), "prefix-")
	if err != nil {
		return "", err
	}
	return prefix, errors.Join(
		os.WriteFile(filepath.Join(prefix, "nginx.conf"), config.Bytes(), 0o600),
		os.WriteFile(filepath.Join(prefix, "bytes"), peer.Filler, 0o600))
}
