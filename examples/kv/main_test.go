package main

import (
	"context"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rota/rota/examples/internal/serve"
	"github.com/rota/rota/internal/testing/rig"
)

func TestPipelinedCommandsAreAnsweredUpToAMalformedOne(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		client := r.Dial(serve.TCP(r, service()))
		_, err := io.WriteString(client, "ping\r\n\r\n*0\r\n*3\r\n$3\r\nset\r\n$1\r\nk\r\n$4\r\na\r\nb\r\nGET k\n"+
			"DEL k j\nGET k\n*1\r\n$4\r\nx\r\ny\r\n*1\r\n$-5\r\nPING\n")
		r.Must(err)
		got, err := io.ReadAll(client)
		want := "+PONG\r\n+OK\r\n$4\r\na\r\nb\r\n:1\r\n$-1\r\n" + `-ERR unknown command "X\r\nY", or the wrong number of arguments` + "\r\n"
		if err != nil || string(got) != want {
			r.Errorf("got %q, %v", got, err)
		}
	})
}

func TestNoPartOfACommandIsTakenForAWholeOne(t *testing.T) {
	const command = "*2\r\n$3\r\nGET\r\n$0\r\n\r\n"
	for n := 1; n <= len(command); n++ {
		if _, size, err := parse([]byte(command[:n])); err != nil || size != n/len(command)*n {
			t.Errorf("%q has a size of %d: %v", command[:n], size, err)
		}
	}
}

func TestRedisToolsCanUseIt(t *testing.T) {
	cli, benchmark := rig.Program(t, "redis-cli"), rig.Program(t, "redis-benchmark")
	rig.Real(t, func(r *rig.Rig) {
		port := strconv.Itoa(serve.TCP(r, service()).(*net.TCPAddr).Port)
		run := func(program string, args ...string) string {
			ctx, cancel := context.WithTimeout(r.Context(), rig.Patience)
			defer cancel()
			output, err := exec.CommandContext(ctx, program, append([]string{"-h", "127.0.0.1", "-p", port}, args...)...).CombinedOutput()
			r.Must(err)
			return string(output)
		}
		if got := run(cli, "set", "greeting", "hello there") + run(cli, "get", "greeting"); got != "OK\nhello there\n" {
			r.Errorf("redis-cli printed %q", got)
		}
		report := run(benchmark, "-t", "set,get", "-n", "2000", "-P", "4", "--csv")
		if !strings.Contains(report, `"SET"`) || !strings.Contains(report, `"GET"`) || strings.Contains(report, "WARNING") || strings.Contains(report, "ERR") {
			r.Error(report)
		}
	})
}
