package server_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// ListenAndServe cannot be stopped, so it runs in a copy of the test's process.
func TestListenAndServeRunsTheDefaultMux(t *testing.T) {
	const variable = "ROTA_TEST_LISTEN"
	if address := os.Getenv(variable); address != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // which ends with the parent
			os.Exit(1)
		}()
		http.HandleFunc("/", stdSay("default"))
		t.Fatal(server.ListenAndServe(address, nil))
	}
	r, path := &rig.Rig{T: t}, stdSocketPath(t)
	ctx, kill := context.WithCancel(context.Background())
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=unix:"+path)
	_, err := child.StdinPipe()
	r.Must(err)
	r.Must(child.Start())
	defer func() { kill(); _ = child.Wait() }() // which reports the kill

	address := &net.UnixAddr{Net: "unix", Name: path}
	r.Eventually("it listens", func() bool {
		c, err := r.Connect(address)
		return err == nil && c.Close() == nil
	})
	(&httpSite{Rig: r}).dialTo(address).send(stdGet).want(200, "default")
}

func TestListenAndServeReturnsWhyItCannotListen(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for address, want := range map[string]string{taken.Addr().String(): "in use", "127.0.0.1:no-such-service": "no-such-service"} {
		if err := server.ListenAndServe(address, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("on %s: got %v, want an error with %q", address, err, want)
		}
	}
}

func TestListenAndServeTLSReturnsWhyItCannotServe(t *testing.T) {
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	for _, want := range []string{"cert.pem", "no-such-service"} {
		if err := server.ListenAndServeTLS("127.0.0.1:no-such-service", certFile, keyFile, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		certs.New(t, "localhost").Write(t, certFile, keyFile)
	}
}
