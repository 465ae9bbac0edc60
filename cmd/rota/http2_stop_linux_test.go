package main

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

// inEachMode gives test a secure demo, and a reload, which reports false in worker mode.
func inEachMode(t *testing.T, test func(p *process, url, certFile string, reload func() bool)) {
	t.Parallel()
	for _, mode := range []string{"worker", "process"} {
		t.Run(mode, func(t *testing.T) {
			h := newHost(t)
			flags, certFile := secureFlags(t)
			p := h.demo(append(flags, "--mode", mode)...)
			test(p, "https://"+p.address("https"), certFile, func() bool {
				if mode == "process" {
					old := serving(h.status("status"))
					h.succeed("reload")
					p.awaitCleanExits(old)
				}
				return mode == "process"
			})
			p.expectCleanExit()
			if strings.Contains(p.Logged(), "level=ERROR") || strings.Contains(p.Logged(), "drain timeout") {
				t.Error("the service had trouble")
			}
		})
	}
}

func TestNodeLosesNoHTTP2RequestToAReloadOrAStop(t *testing.T) {
	inEachMode(t, func(p *process, url, certFile string, reload func() bool) {
		node, sessions := startNode(p.t, "load", url, certFile), 1
		node.AwaitLog("busy")
		for sessions < 3 && reload() {
			sessions++
			node.AwaitLogs("busy", sessions)
		}
		p.drain(syscall.SIGTERM)
		if node.ExitCode() != 0 || strings.Count(node.Logged(), "ended cleanly") < sessions {
			p.t.Error("a request failed")
		}
	})
}

func TestCurlFinishesHTTP2TransfersThroughAStop(t *testing.T) {
	curl := rig.Program(t, "curl")
	inEachMode(t, func(p *process, url, certFile string, _ func() bool) {
		events := rig.Start(p.t, exec.Command(curl, curlHTTP2(certFile, "--verbose", url+"/events")...))
		cmd := exec.Command(curl, curlHTTP2(certFile, "--verbose", "--header", "Expect: 100-continue", "--request", "POST", "--upload-file", ".", url+"/size")...)
		body, err := cmd.StdinPipe()
		must(p.t, err)
		upload := rig.Start(p.t, cmd)
		events.AwaitLog("< HTTP/2 200")
		upload.AwaitLog("< HTTP/2 100")

		p.drain(syscall.SIGTERM)
		if events.ExitCode() != 0 {
			p.t.Error("the event stream did not end cleanly")
		}
		send(p.t, body, strings.Repeat("a", 1_000_000))
		must(p.t, body.Close())
		if got := upload.Output(); upload.ExitCode() != 0 || strings.TrimSpace(got) != "1000000" {
			p.t.Errorf("the upload got %q", got)
		}
	})
}

// h2load opens no second connection, so it makes all of its requests at once.
func TestH2loadHasItsRequestsAnsweredThroughAStop(t *testing.T) {
	h2load := rig.Program(t, "h2load")
	inEachMode(t, func(p *process, url, _ string, _ func() bool) {
		const script = `exec "$0" --requests=90 --max-concurrent-streams=90 "$@" >&2`
		load := rig.Start(p.t, exec.Command("sh", "-c", script, h2load, url+"/plaintext", url+"/sleep?ms=500", url+"/std/sleep?ms=500"))
		load.AwaitLog("progress: 30%")
		p.drain(syscall.SIGTERM)
		load.AwaitLog("90 succeeded, 0 failed")
	})
}

func TestChromiumLosesNoHTTP2RequestToAReloadOrAStop(t *testing.T) {
	inEachMode(t, func(p *process, url, _ string, reload func() bool) {
		page := openInChromium(p.t, url)
		page.Evaluate(`
			var answers = 0, enough = false, opened = 0;
			new EventSource("/events").onopen = () => opened++;
			var callers = Promise.all(["", "/std"].flatMap(kind => [1, 100, 2e4].map(async size => {
				let failures = 0;
				for (const body = "a".repeat(size); !enough; answers++) {
					const reply = await fetch(kind + "/echo", {method: "POST", body}).catch(e => { if (failures++) throw e });
					if (reply && await reply.text() != body) throw "a wrong echo";
				}
			}))).then(() => "whole", String); ""`)
		page.Await(`String(answers > 20 && opened == 1)`, "true")
		if reload() {
			page.Await(`String(opened)`, "2")
		}
		if got := page.Evaluate(`enough = true; callers`); got != "whole" {
			p.t.Error("the callers ended with", got)
		}
		// If Chromium reads a GOAWAY just after it has chosen that connection for a request, it fails the
		// request unsent, whatever the server. Each caller may meet that once. A lost request has another reason.
		for _, reason := range page.LoadErrors() {
			if reason != "net::ERR_FAILED" {
				p.t.Error("a request failed with", reason)
			}
		}

		page.Evaluate(`var unread; fetch("/bytes?n=20000000").then(r => { unread = r; return "" })`)
		p.drain(syscall.SIGTERM)
		if got := page.Evaluate(`unread.arrayBuffer().then(b => b.byteLength).then(String, String)`); got != "20000000" {
			p.t.Error("the download ended with", got)
		}
	})
}
