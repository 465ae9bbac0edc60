package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

func TestCPUGivesTheSameSumEveryWay(t *testing.T) {
	p := startDemo(t)
	var sum [sha256.Size]byte
	for rounds := range 20_001 {
		for _, how := range []string{"", "&how=slice", "&how=Pool", "&how=+block"} {
			if rounds > 1 && rounds < 20_000 {
				break
			}
			if got := p.get(fmt.Sprint("/cpu?rounds=", rounds, how)); got.body != fmt.Sprintf("%x", sum) {
				t.Errorf("%d rounds%s: %d, %q", rounds, how, got.status, got.body)
			}
		}
		sum = sha256.Sum256(sum[:])
	}
	if got := p.get("/cpu?rounds=1&how=fast"); got.status != http.StatusBadRequest || !strings.Contains(got.body, "parameter how ") {
		t.Errorf("got %d, %q", got.status, got.body)
	}
}

func TestEndlessJobsLeaveTheLoopFreeAndEndWithTheirClients(t *testing.T) {
	p := startDemo(t, "--workers", "1")
	var jobs []*net.TCPConn
	for _, how := range []string{"slice", "slice", "pool", "pool"} {
		jobs = append(jobs, p.dial("http"))
		send(t, jobs[len(jobs)-1], "GET /cpu?rounds=9223372036854775807&how="+how+" HTTP/1.0\r\n\r\n")
	}
	if got := p.get("/cpu?rounds=1000"); got.status != http.StatusOK {
		t.Errorf("a short job got %d", got.status)
	}
	for _, job := range jobs {
		must(t, job.CloseWrite())
		if got := readAll(t, job); !strings.Contains(got, "the client closed the connection") {
			t.Errorf("got %q", got)
		}
	}
}

func TestLimitedRefusesWhatItsFlagsLeaveNoRoomFor(t *testing.T) {
	for _, flags := range [][]string{{"--queue", "0", "--queue-timeout", "1h"}, {"--queue-timeout", "20ms"}} {
		p := startDemo(t, append(flags, "--limit", "2")...)
		if got := p.get("/limited?ms=1"); got.body != "ok" {
			t.Errorf("got %d, %q", got.status, got.body)
		}
		replies := make(chan string, 3)
		for range cap(replies) {
			conn := p.dial("http")
			send(t, conn, "GET /limited?ms=3600000 HTTP/1.0\r\n\r\n")
			go func() {
				reply, _ := io.ReadAll(conn) // two of them end with the test
				replies <- string(reply)
			}()
		}
		if got := rig.Receive(t, replies); !strings.Contains(got, " 429 ") || !strings.Contains(got, "Retry-After: 1\r\n") {
			t.Errorf("%v: got %q", flags, got)
		}
	}
}

func TestSHA256TakesAnySizeAtItsRate(t *testing.T) {
	p := startDemo(t)
	for query, body := range map[string]string{"": strings.Repeat("beyond the limit", 1<<20), "?rate=1": "", "?rate=1000000": strings.Repeat("x", 200_000)} {
		began := time.Now()
		if got := p.request(http.MethodPost, "/sha256"+query, body); got.body != fmt.Sprintf("%x", sha256.Sum256([]byte(body))) {
			t.Errorf("%q: %d, %q", query, got.status, got.body)
		}
		if took := time.Since(began); len(body) == 200_000 && took < 200*time.Millisecond {
			t.Errorf("%q took only %v", query, took)
		}
	}
	if got := p.request(http.MethodPost, "/sha256?rate=0", "x"); got.status != http.StatusBadRequest || !strings.Contains(got.body, "parameter rate ") {
		t.Errorf("got %d, %q", got.status, got.body)
	}
}

func TestProxyCarries32MiBEachWayAtOnce(t *testing.T) {
	payload := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload) // it cannot fail
	rig.Real(t, func(r *rig.Rig) {
		upstream, err := net.Listen("tcp", anyPort)
		r.Must(err)
		defer upstream.Close()
		near := startDemo(r.T, "--proxy", anyPort, "--upstream", upstream.Addr().String(), "--driver", r.Driver).dial("proxy")
		far, err := upstream.Accept()
		r.Must(err)
		defer far.Close()

		// The near end reads nothing until it has written everything.
		results := make(chan error, 3)
		write := func(conn *net.TCPConn) error {
			_, err := conn.Write(payload)
			return errors.Join(err, conn.CloseWrite())
		}
		read := func(conn net.Conn) error {
			if got, err := io.ReadAll(conn); err != nil || string(got) != string(payload) {
				return errors.Join(fmt.Errorf("the %d bytes that arrived are not the ones sent", len(got)), err)
			}
			return nil
		}
		go func() { results <- write(far.(*net.TCPConn)) }()
		go func() { results <- read(far) }()
		r.Must(errors.Join(write(near), read(near), rig.Receive(r, results), rig.Receive(r, results)))
	})
}
