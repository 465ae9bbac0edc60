//go:build linux

package peer

import (
	"bytes"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"text/template"
)

// WritePrefix makes a directory beside this binary for a daemon, with a file for each template.
func WritePrefix[T any](templates map[string]string, settings T) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	prefix, err := os.MkdirTemp(filepath.Dir(self), "prefix-")
	if err != nil {
		return "", err
	}
	for name, text := range templates {
		var content bytes.Buffer
		path := filepath.Join(prefix, name)
		err = errors.Join(err, template.Must(template.New("").Parse(text)).Execute(&content, settings),
			os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content.Bytes(), 0o600))
	}
	return prefix, err
}

// Become replaces this process with a daemon, which cannot choose a free port and so inherits listener.
// announce returns the environment entry that tells it the descriptor. The caller must be locked to the
// first thread: only that has the signal that ends it with the harness, and exec keeps only the caller's.
func Become(command []string, listener net.Listener, announce func(fd int) string) error {
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		var inherited int
		inherited, err = syscall.Dup(int(fd)) // The copy stays open across exec.
		if err == nil {
			err = syscall.Exec(program, command, append(os.Environ(), announce(inherited)))
		}
	})
	return errors.Join(controlErr, err)
}

// ListenWeb is [Listen] for a daemon that serves HTTPS if it has a certificate, or else HTTP.
func ListenWeb(certFile string) net.Listener {
	if certFile != "" {
		return Listen("https")
	}
	return Listen("http")
}
