package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rota/rota/cmd/rota/internal/doctor"
	"github.com/rota/rota/internal/testing/rig"
)

const (
	starvation = "CPU starvation"
	endless    = "9223372036854775807"
	// examinations allows for a watch in which a busy machine gave the demo another fault, or no time to show its own.
	examinations = 6
)

// startPatient has two cores whatever the machine, so that the same load fills it.
func startPatient(t *testing.T, env string, flags ...string) *process {
	t.Helper()
	usual := []string{"demo", "--http", anyPort, "--admin", anyPort, "--workers", "1", "--hang-timeout", "1m"}
	p := startFrom(t, rig.Self(t), strings.Fields("GOMAXPROCS=2 GOGC=100 GOMEMLIMIT=off "+env), append(usual, flags...)...)
	p.address("admin")
	return p
}

// hammer has each of n clients repeat a request until the test ends. With a body it is a POST.
func (p *process) hammer(n int, path, body string) {
	ctx, stop := context.WithTimeout(p.t.Context(), rig.Patience)
	url, method := p.url(path), http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	keepAlive := &http.Transport{MaxIdleConnsPerHost: n}
	var clients sync.WaitGroup
	for range n {
		clients.Go(func() {
			for ctx.Err() == nil {
				request, _ := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
				response, err := keepAlive.RoundTrip(request)
				if err != nil {
					return // the verdict shows if the load was missed
				}
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
		})
	}
	p.t.Cleanup(func() {
		stop()
		clients.Wait()
		keepAlive.CloseIdleConnections()
	})
}

// abandon sends text on each of n connections, and reads nothing.
func (p *process) abandon(n int, protocol, text string) {
	for range n {
		go io.WriteString(p.dial(protocol), text) //nolint:errcheck // it may last until the test closes the connection
	}
}

func rawGet(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: demo\r\n\r\n" }

func (p *process) examine() (report doctor.Report) {
	p.t.Helper()
	run := start(p.t, "doctor", p.address("admin"), "--json", "-d", "1s")
	if code := run.ExitCode(); code != 0 {
		p.t.Fatalf("exit code %d", code)
	}
	must(p.t, json.Unmarshal([]byte(run.Output()), &report))
	return report
}

// wantVerdict wants that fault alone, or none. A busy machine may truly starve the demo as well.
func (p *process) wantVerdict(fault doctor.Fault, evidence ...string) {
	p.t.Helper()
	onlyStarved := 0
	for range examinations {
		report := p.examine()
		faults := slices.DeleteFunc(slices.Clone(report.Findings), func(f doctor.Finding) bool { return f.Fault == starvation && fault != starvation })
		missing := func(text string) bool { return !strings.Contains(report.String(), text) }
		if fault == "no fault" && len(faults) == 0 || len(faults) == 1 && faults[0].Fault == fault {
			if !slices.ContainsFunc(evidence, missing) {
				return
			}
		}
		if p.t.Log(report); len(faults) == 0 && report.Verdict == starvation {
			onlyStarved++
		}
	}
	if onlyStarved == examinations {
		p.t.Skip("the machine starves the demo so much that its other faults count as symptoms")
	}
	p.t.Errorf("want %s, with %q", fault, evidence)
}

func TestDoctorFindsNoFaultInAHealthyDemo(t *testing.T) {
	p := startPatient(t, "")
	p.wantVerdict("no fault", " 0 requests")
	p.stream("/events")
	p.stream("/std/events")
	p.hammer(4, "/plaintext", "")
	p.hammer(2, "/sleep?ms=5", "")
	p.wantVerdict("no fault")
}

// These fill the cores, so they run one at a time.
func TestDoctorNamesWhatTakesTheProcessors(t *testing.T) {
	t.Run("blocked loop", func(t *testing.T) {
		p := startPatient(t, "")
		p.hammer(2, "/sleep?ms=5", "")
		p.hammer(1, "/cpu?how=block&rounds="+endless, "")
		p.wantVerdict("blocked loop", "GET /cpu held worker 0", "demo.rehash", "still held", "scheduler.Compute")
	})
	t.Run("pool queue", func(t *testing.T) {
		p := startPatient(t, "")
		p.hammer(6, "/cpu?how=pool&rounds=1000000", "")
		p.wantVerdict("pool queue", `pool "cpu" is full`, "Offloaded call ", "GET /cpu")
	})
	t.Run("sliced jobs", func(t *testing.T) {
		p := startPatient(t, "")
		p.hammer(2, "/cpu?rounds="+endless, "")
		p.wantVerdict("heavy computation", "GET /cpu is slow")
	})
	t.Run("handlers that compute", func(t *testing.T) {
		p := startPatient(t, "")
		p.hammer(8, "/std/cpu?rounds="+endless, "")
		p.wantVerdict(starvation, "/std/ computes on goroutines")
	})
	t.Run("collector", func(t *testing.T) {
		p := startPatient(t, "GOGC=1")
		p.hammer(4, "/std/echo", strings.Repeat("x", 1<<20))
		p.wantVerdict("GC pressure", "times a second", "Raise GOGC")
	})
}

func TestDoctorNamesWhatRequestsWaitFor(t *testing.T) {
	for _, prefix := range []string{"", "/std"} {
		t.Run("semaphore of "+prefix+"/limited", func(t *testing.T) {
			t.Parallel()
			p := startPatient(t, "", "--limit", "2", "--queue-timeout", "1m")
			p.hammer(6, prefix+"/limited?ms=200", "")
			p.wantVerdict("semaphore queue", "of 2 permits in use", "SetLimit")
		})
		t.Run("dependency of "+prefix+"/sleep", func(t *testing.T) {
			t.Parallel()
			p := startPatient(t, "")
			p.hammer(4, prefix+"/sleep?ms=600", "")
			p.wantVerdict("slow dependency", "GET "+prefix+"/sleep waits ")
		})
	}
	t.Run("dependency that never returns", func(t *testing.T) {
		t.Parallel()
		p := startPatient(t, "")
		p.abandon(2, "http", rawGet("/sleep?ms=3600000"))
		p.wantVerdict("slow dependency", "GET /sleep", "2.0 under way")
	})
	t.Run("clients that neither read nor finish sending", func(t *testing.T) {
		t.Parallel()
		p := startPatient(t, "")
		p.abandon(2, "http", rawGet("/bytes?n="+endless))
		p.abandon(2, "http", upload(100, 10))
		p.wantVerdict("slow clients", "GET /bytes: ", "/echo: ", "WriteTimeout")
	})
	t.Run("TCP clients that do not read", func(t *testing.T) {
		t.Parallel()
		p := startPatient(t, "", "--echo", anyPort)
		p.abandon(2, "echo", strings.Repeat("x", 32<<20))
		p.wantVerdict("slow clients", "not reading the output of ")
	})
	t.Run("memory budget", func(t *testing.T) {
		t.Parallel()
		p := startPatient(t, "GOMEMLIMIT=64MiB")
		p.abandon(12, "http", upload(1<<20, 1<<20-1))
		p.wantVerdict("memory pressure", "budget of 16.0 MiB", "SetMemoryBudget")
	})
}

// upload is the start of a request.
func upload(length, sent int) string {
	return fmt.Sprintf("POST /echo HTTP/1.1\r\nHost: demo\r\nContent-Length: %d\r\n\r\n%s", length, strings.Repeat("x", sent))
}

func TestDoctorExplainsAMistakeInOneLine(t *testing.T) {
	p := startPatient(t, "", "--echo", anyPort)
	gone, err := net.Listen("unix", t.TempDir()+"/s")
	must(t, err)
	must(t, gone.Close())
	for want, args := range map[string][]string{
		"not the admin endpoint":  {p.address("http")},
		"malformed HTTP":          {p.address("echo")},
		"cannot examine unix:":    {"unix:" + gone.Addr().String()},
		`bad address "": write a`: {""},
		"write a time above zero": {p.address("admin"), "-d", "0"},
		"name a directory":        {p.address("admin"), "--profile", " "},
	} {
		run := start(t, append([]string{"doctor", "-d", "1h"}, args...)...)
		if code, got := run.ExitCode(), run.Logged(); code != 1 || !strings.Contains(got, want) || strings.Count(got, "\n") != 1 || run.Output() != "" {
			t.Errorf("%q: exit code %d and %q; want %q", args, code, got, want)
		}
	}
}
