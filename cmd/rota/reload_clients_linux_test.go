package main

// These tests hold real clients' connections through reloads.

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

// movingDemo has one worker, and moves TLS connections.
func (h *host) movingDemo() (p *process, certFile string) {
	secure, certFile := secureFlags(h.T)
	return h.demo(append(secure, "--move-tls", "--workers", "1")...), certFile
}

// reloadAll returns the new worker's PID, once the old has exited.
func (h *host) reloadAll() int {
	h.Helper()
	return serving(h.status("reload", "--wait"))[0]
}

// program is a client that a test talks to in lines.
type program struct {
	*host
	in  io.Writer
	out *bufio.Reader
}

func (h *host) program(name string, args ...string) program {
	h.Helper()
	cmd := exec.CommandContext(h.Context(), rig.Program(h, name), args...)
	in, err := cmd.StdinPipe()
	h.Must(err)
	out, err := cmd.StdoutPipe()
	h.Must(err)
	cmd.Stderr = cmd.Stdout
	h.Must(cmd.Start())
	h.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it
	return program{h, in, bufio.NewReader(out)}
}

// await returns the first match of pattern in a further line of its output, and the groups.
func (p program) await(pattern string) []string {
	p.Helper()
	for wanted, all := regexp.MustCompile(pattern), ""; ; {
		line, err := p.out.ReadString('\n')
		all += line
		if match := wanted.FindStringSubmatch(line); match != nil {
			return match
		}
		if err != nil {
			p.Fatalf("%q is not in:\n%s", pattern, all)
		}
	}
}

func (p program) want(pattern string, value any) {
	p.Helper()
	if got := p.await(pattern)[1]; got != fmt.Sprint(value) {
		p.Fatalf("got %s, want %v", got, value)
	}
}

func TestReloadSaysHowManyConnectionsMovedAndClosed(t *testing.T) {
	h := newHost(t)
	p := h.demo("--echo", anyPort)
	echo := p.dial("echo")
	wantEcho := func(text string) {
		send(t, echo, text)
		if got := readAll(t, io.LimitReader(echo, int64(len(text)))); got != text {
			t.Fatalf("got %q, want %q", got, text)
		}
	}
	wantEcho("before")
	upload, _ := p.beginUpload()
	reload := h.program("env", append(h.env, asMain+"=1", "ROTA_CONTROL=", h.binary, "reload", "--wait")...)
	reload.await(`^Connections: 1 moved, 0 closed, 1 still on old workers\n`)
	upload.Close()
	reload.await(`^WORKER`)
	reload.want(`^Connections: (.*)`, "1 moved, 1 closed")
	wantEcho("after")
}

func TestMoveTLSFlagNeedsHTTPS(t *testing.T) {
	newHost(t).wantFailure("demo --move-tls --admin off --http "+anyPort, "--move-tls needs --https")
}

func TestOpenSSLKeepsItsConnectionThroughReloadsAndKeyUpdates(t *testing.T) {
	t.Parallel()
	for _, suite := range []string{"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"} {
		t.Run(suite, func(t *testing.T) {
			h := newHost(t)
			p, certFile := h.movingDemo()
			openssl := h.program("openssl", "s_client", "-connect", p.address("https"), "-CAfile", certFile, "-verify_return_error",
				"-ciphersuites", suite, "-record_padding", "512", "-crlf")
			pid := serving(h.status("status"))[0]
			for range 3 {
				// A second request shows the end of the first reply, which has no line break.
				send(t, openssl.in, "GET /whoami HTTP/1.1\nHost: demo\n\nHEAD /json HTTP/1.1\nHost: demo\n\n")
				openssl.want(`"pid":(\d+)`, pid)
				send(t, openssl.in, "K\n") // new keys in both directions
				openssl.await("KEYUPDATE")
				pid = h.reloadAll()
			}
		})
	}
}

func TestCurlKeepsItsTLSConnectionThroughAReload(t *testing.T) {
	h := newHost(t)
	p, certFile := h.movingDemo()
	curl := h.program("curl", "--disable", "--silent", "--show-error", "--no-buffer", "--noproxy", "*", "--cacert", certFile, "--http1.1", "--rate", "50/s",
		"--write-out", " connects=%{num_connects}\n%{stderr}", "https://"+p.address("https")+"/whoami?[1-100000]")
	first := curl.await(`"pid":(\d+).*"remote":("[^"]+")`)
	pid := fmt.Sprint(h.reloadAll())
	for reply := first; reply[1] != pid; {
		reply = curl.await(`"pid":(\d+).*"remote":("[^"]+")`)
		if reply[2] != first[2] {
			t.Fatalf("its address went from %s to %s", first[2], reply[2])
		}
	}
}

// countScript is for Node or a browser. count() resolves to the WebSocket's next reply.
const countScript = `
	const socket = new WebSocket(%q);
	const opened = new Promise(resolve => socket.onopen = resolve);
	globalThis.count = () => opened.then(() => new Promise(resolve => {
		socket.onmessage = event => resolve(event.data);
		socket.onclose = event => resolve("closed with " + event.code);
		socket.readyState == 1 ? socket.send("x".repeat(100000)) : resolve("closed");
	}));`

func TestNodeKeepsItsWebSocketThroughReloads(t *testing.T) {
	h := newHost(t)
	p, certFile := h.movingDemo()
	script := fmt.Sprintf(countScript, "wss://"+p.address("https")+"/ws/count") + `process.stdin.on("data", () => count().then(reply => console.log("got " + reply)));`
	node := h.program("env", "NODE_EXTRA_CA_CERTS="+certFile, rig.Program(t, "node"), "--experimental-websocket", "--eval", script)
	pid := serving(h.status("status"))[0]
	for count := 1; count <= 3; count++ {
		send(t, node.in, "\n")
		node.want(`got (.*)`, fmt.Sprint(count, " ", pid))
		pid = h.reloadAll()
	}
}

func TestChromiumKeepsItsWebSocketThroughReloads(t *testing.T) {
	h := newHost(t)
	p, _ := h.movingDemo()
	page := openInChromium(t, "https://"+p.address("https"))
	page.Evaluate(fmt.Sprintf(countScript, "wss://"+p.address("https")+"/ws/count") + `""`)
	pid := serving(h.status("status"))[0]
	for count := 1; count <= 3; count++ {
		if got, want := page.Evaluate("count()"), fmt.Sprint(count, " ", pid); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		pid = h.reloadAll()
	}
}
