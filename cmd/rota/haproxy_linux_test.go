package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/testing/rig"
)

// Nothing is tried again, so a client sees every request that an instance loses.
const balancerConfig = `global
  maxconn 256
  nbthread 1
listen front
  bind fd@3
  mode http
  retries 0
  balance roundrobin
  timeout connect 1m
  timeout client 1m
  timeout server 1m
  timeout check 1m
  option httpchk GET /readyz
  default-server check inter 100ms fall 1 rise 1
`

// reservePort keeps other tests from being given a port while an instance is down. Its socket never listens.
func (h *host) reservePort() int {
	h.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	h.Must(err)
	h.Cleanup(func() { unix.Close(fd) })
	h.Must(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	h.Must(unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(fd)
	h.Must(err)
	return bound.(*unix.SockaddrInet4).Port
}

func (h *host) startHAProxy(servers string) (_ *rig.Process, address string) {
	h.Helper()
	h.Must(os.WriteFile(h.path("haproxy.cfg"), []byte(balancerConfig+servers), 0o600))
	ln, err := net.Listen("tcp", anyPort)
	h.Must(err)
	defer ln.Close()
	socket, err := ln.(*net.TCPListener).File()
	h.Must(err)
	defer socket.Close()
	cmd := exec.Command(rig.Program(h, "haproxy"), "-db", "-f", h.path("haproxy.cfg"))
	cmd.ExtraFiles = []*os.File{socket}
	return rig.Start(h, cmd), ln.Addr().String()
}

func TestRollingRestartBehindHAProxyFailsNoRequest(t *testing.T) {
	h := newHost(t)
	var flags [][]string
	var instances []*process
	servers := ""
	for i, mode := range []string{"process", "worker"} {
		web, admin := fmt.Sprint("127.0.0.1:", h.reservePort()), h.reservePort()
		servers += fmt.Sprintf("  server %s %s port %d\n", mode, web, admin)
		flags = append(flags, []string{"--mode", mode, "--http", web, "--admin", fmt.Sprint("127.0.0.1:", admin), "--drain-delay", "2s"})
		instances = append(instances, h.demo(flags[i]...))
		instances[i].address("admin")
	}
	balancer, address := h.startHAProxy(servers)
	clients := h.startLoad(address)
	for i, name := range []string{"process", "worker"} {
		instances[i].drain(syscall.SIGTERM)
		balancer.AwaitLog("front/" + name + " is DOWN.*code: 503")
		instances[i].expectCleanExit()
		clients.awaitProgress()
		h.demo(flags[i]...)
		balancer.AwaitLog("front/" + name + " is UP")
		clients.awaitProgress()
	}
	clients.stop() // before the instances that it now depends on
}
