package bench_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
)

// nginx sends GOAWAY after keepalive_requests, and drops the streams that were already on their way.
const nginxConfig = `daemon off; pid nginx.pid; error_log stderr; events {}
http {
	access_log off; keepalive_requests 300; client_max_body_size 0; client_body_buffer_size 2m;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	server {
		listen %s http2; listen %s http2 ssl;
		ssl_certificate cert.pem; ssl_certificate_key key.pem;
		location / { return 200 hello; }
		location /read { proxy_pass %s; }
	}
}`

func TestHTTP2AgainstNginx(t *testing.T) {
	dir, cert := t.TempDir(), certs.New(t, "localhost")
	nginx := exec.Command(rig.Program(t, "nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	// It cannot choose free ports, so it inherits listeners, as it would in an upgrade.
	nginx.Env, nginx.Stderr = []string{"NGINX=3;4;"}, t.Output()
	var addresses []net.Addr
	for range 2 {
		ln := listen(t)
		defer ln.Close()
		file, err := ln.(*net.TCPListener).File()
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		addresses, nginx.ExtraFiles = append(addresses, ln.Addr()), append(nginx.ExtraFiles, file)
	}
	cert.Write(t, filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"))
	config := fmt.Appendf(nil, nginxConfig, addresses[0], addresses[1], serveHTTP(t, readBody))
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), config, 0o600); err != nil {
		t.Fatal(err)
	}
	nginx.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := nginx.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = nginx.Process.Signal(syscall.SIGTERM)
		_ = nginx.Wait()
	}()
	wantHTTP2Loads(t, "http://"+addresses[0].String(), nil)
	wantHTTP2Loads(t, "https://"+addresses[1].String(), cert.Client())
}
