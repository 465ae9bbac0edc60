package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
)

// serve runs net/http, which shares no code with the generator, and returns its URL.
func serve(t *testing.T, handler http.HandlerFunc) string {
	site := httptest.NewServer(handler)
	t.Cleanup(site.Close)
	return site.URL
}

func answerOK(http.ResponseWriter, *http.Request) {}

// startBench keeps the load light. A flag in args overrides the ones set here.
func startBench(t *testing.T, args ...string) *process {
	t.Helper()
	return start(t, slices.Concat([]string{"bench", "-c", "2", "-t", "1"}, args)...)
}

// measure runs a benchmark that must succeed, with nothing but its JSON for output.
func measure(t *testing.T, args ...string) bench.Result {
	t.Helper()
	p := startBench(t, append(args, "--json")...)
	if p.ExitCode() != 0 || p.Logged() != "" {
		t.Fatalf("%q: exit code %d", args, p.ExitCode())
	}
	return parseResult(t, p.Output())
}

func parseResult(t *testing.T, text string) bench.Result {
	t.Helper()
	result, err := bench.ReadResult(strings.NewReader(text))
	must(t, err)
	return result
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

// wantPhrases ignores how text is aligned.
func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			t.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}

func (p *process) wantExit(code int, logged ...string) {
	p.t.Helper()
	if got := p.ExitCode(); got != code {
		p.t.Errorf("%q: exit code %d, want %d", p.Cmd.Args[1:], got, code)
	}
	wantPhrases(p.t, p.Logged(), logged...)
}

func TestBenchReportsWhatTheServerAnsweredInEachForm(t *testing.T) {
	t.Chdir(t.TempDir())
	var served atomic.Int64
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader([]int{200, 200, 429, 404}[served.Add(1)%4])
	})
	p := startBench(t, "-n", "200", "--save", "run.json", "--html", "run.html", url+"/?q=<b>")
	p.wantExit(0)
	wantPhrases(t, p.Output(), "GET "+url, "50% failed", "Successes 100 50% (200)", "Refusals 50 25% (429)", "Other statuses 50 25% (404)", "p99.9")
	if strings.Contains(p.Output(), "\r") || p.Logged() != "" {
		t.Errorf("progress without a terminal: %q, %q", p.Output(), p.Logged())
	}
	if saved := parseResult(t, readFile(t, "run.json")); saved.Counts != (bench.Counts{Successes: 100, Refusals: 50, OtherStatuses: 50}) || served.Load() != 200 {
		t.Errorf("saved %+v of %d served", saved.Counts, served.Load())
	}
	page := readFile(t, "run.html")
	wantPhrases(t, page, "50% failed", `<figure id="throughput">`, `<figure id="percentiles">`)
	if strings.Contains(page, "q=<b>") {
		t.Error("the URL became markup")
	}
}

func TestBenchSendsTheRequestThatItsFlagsDescribe(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "body", "from\r\na\x00file")
	requests := make(chan string, 1)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the comparison
		user, password, _ := r.BasicAuth()
		requests <- fmt.Sprintf("%s %s %q type=%s accept=%s tags=%q auth=%s/%s close=%t",
			r.Method, r.Host, body, r.Header.Get("Content-Type"), r.Header.Get("Accept"), r.Header["X-Tag"], user, password, r.Close)
	})
	for want, args := range map[string][]string{
		`POST shop "inline" type=text/plain accept=*/* `: {"--body", "inline", "-T", "text/plain", "-A", "*/*", "--host", "shop"},
		`PUT shop "from\r\na\x00file"`:                   {"-m", "put", "-D", "body", "-H", "host:shop"},
		`tags=["a, b" "c:d"]`:                            {"-H", "x-tag: a, b", "--header", " X-Tag :c:d "},
		`auth=ann/se:cret`:                               {"-a", "ann:se:cret"},
		`close=true`:                                     {"--disable-keepalive"},
	} {
		measure(t, append(args, "-n", "1", url)...)
		wantPhrases(t, rig.Receive(t, requests), want)
	}
}

func TestBenchRunsTheCommandLinesOfWrkAndHey(t *testing.T) {
	url := serve(t, answerOK)
	for args, want := range map[string]string{
		"-t1 -c3 -d100ms --latency --timeout 2s":              "c=3 d=0.1 n=0 rate=0 pipeline=1 warmup=0 timeout=2",
		"-z 100ms -c 4 --disable-compression":                 "c=4 d=0.1 n=0 rate=0 pipeline=1 warmup=0 timeout=10",
		"-n 20 -c 1 -R 1.5k --pipeline 4 --warmup 50ms -d 60": "c=1 d=60 n=20 rate=1500 pipeline=4 warmup=0.05 timeout=10",
	} {
		p := start(t, strings.Fields("bench --json "+args+" "+url)...)
		s := parseResult(t, p.Output()).Settings
		wantPhrases(t, fmt.Sprintf("c=%d d=%g n=%d rate=%g pipeline=%d warmup=%g timeout=%g",
			s.Connections, s.DurationSeconds, s.Requests, s.Rate, s.Pipeline, s.WarmupSeconds, s.TimeoutSeconds), want)
	}
}

func TestBenchKeepsSecretsOutOfItsReports(t *testing.T) {
	t.Chdir(t.TempDir())
	url := strings.Replace(serve(t, answerOK), "//", "//ann:hush@", 1)
	p := startBench(t, "-n", "1", "-H", "Cookie: hush", "--body", "hush", "--save", "run.json", "--html", "run.html", url)
	p.wantExit(0)
	if all := p.Output() + readFile(t, "run.json") + readFile(t, "run.html"); strings.Contains(all, "hush") {
		t.Error(all)
	}
}

func TestBenchExitsWith3IfAThresholdIsMissedAndStillReports(t *testing.T) {
	t.Chdir(t.TempDir())
	var served atomic.Int64
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if served.Add(1)%10 == 0 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	measure(t, "-n", "20", "--min-rate", "0.001", "--max-p99", "1h", "--max-failures", "10%", url)
	for flag, want := range map[string]string{
		"--min-rate=900M":  "is below 900,000,000/s",
		"--max-p99=1ns":    "is above 0.001 µs",
		"--max-failures=0": "2 of 20 requests failed",
	} {
		p := startBench(t, "-n", "20", "--json", "--html", "run.html", flag, url)
		p.wantExit(missedStatus, "rota: threshold missed: ", want)
		wantPhrases(t, readFile(t, "run.html"), want)
		if got := parseResult(t, p.Output()).Counts.Successes; got != 18 {
			t.Errorf("%s: %d successes", flag, got)
		}
	}
}

func TestBenchComparesTwoSavedRuns(t *testing.T) {
	t.Chdir(t.TempDir())
	url := serve(t, answerOK)
	before := measure(t, "-n", "10", "--save", "old.json", url)
	after := before
	after.RequestsPerSecond, after.Settings.Connections = before.RequestsPerSecond/2, 9
	content, err := indentedJSON(after)
	must(t, err)
	writeFile(t, "new.json", string(content))

	p := start(t, "bench", "compare", "old.json", "new.json")
	p.wantExit(0)
	wantPhrases(t, p.Output(), "-50.0%", "the settings differ", "connections: 2, then 9")
	p = start(t, "bench", "compare", "old.json", "new.json", "--json", "--max-regression", "10%")
	p.wantExit(missedStatus, "the rate fell by 50%")
	wantPhrases(t, p.Output(), `"change_percent": -50 }`, `{ "setting": "connections", "old": "2", "new": "9" }`)
	start(t, "bench", "compare", "new.json", "old.json", "--max-regression", "0").wantExit(0)

	writeFile(t, "later.json", `{"format_version": 99}`)
	writeFile(t, "summary.txt", "GET "+url)
	for args, want := range map[string]string{
		"old.json":             "name two saved runs",
		"old.json absent.json": "open absent.json: ",
		"later.json old.json":  "later.json: the result has format version 99",
		"old.json summary.txt": "summary.txt: not a saved benchmark result",
	} {
		start(t, strings.Fields("bench compare "+args)...).wantExit(1, want)
	}
}

func TestBenchSpeaksEachProtocolOfTheDemo(t *testing.T) {
	t.Chdir(t.TempDir())
	certs.New(t, "localhost").Write(t, "cert.pem", "key.pem")
	p := startDemo(t, "--https", anyPort, "--cert", "cert.pem", "--key", "key.pem", "--echo", anyPort)
	for _, args := range [][]string{
		{p.address("http") + "/plaintext", "--pipeline", "8"},
		{"https://" + p.address("https") + "/json", "--cacert", "cert.pem"},
		{"ws://" + p.address("http") + "/ws", "--body", "hello"},
		{"wss://" + p.address("https") + "/ws", "-k"},
		{"tcp://" + p.address("echo")},
	} {
		if got := measure(t, append(args, "-n", "40")...).Counts; got != (bench.Counts{Successes: 40}) {
			t.Errorf("%q: got %+v", args, got)
		}
	}
	startBench(t, "https://"+p.address("https")).wantExit(1, "certificate", "--cacert FILE", "--insecure")
	startBench(t, "https://"+p.address("https"), "--cacert", "cert.pem", "--server-name", "shop").wantExit(1, "valid for localhost, not shop")
}

func TestBenchPresentsAClientCertificate(t *testing.T) {
	t.Chdir(t.TempDir())
	identity := certs.New(t, "client")
	identity.Write(t, "cert.pem", "key.pem")
	writeFile(t, "both.pem", readFile(t, "cert.pem")+readFile(t, "key.pem"))
	site := httptest.NewUnstartedServer(http.HandlerFunc(answerOK))
	site.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: identity.Pool}
	site.StartTLS()
	defer site.Close()
	for _, args := range [][]string{{"--cert", "cert.pem", "--key", "key.pem"}, {"--cert", "both.pem"}} {
		if got := measure(t, append(args, "-k", "-n", "4", site.URL)...).Counts; got != (bench.Counts{Successes: 4}) {
			t.Errorf("%q: got %+v", args, got)
		}
	}
}

func TestBenchSweepsAsItsFlagsSay(t *testing.T) {
	sweep := measure(t, "--sweep", "5s", "--rate", "50", "--sweep-max-rate", "80", "--sweep-steps", "2", "-d", "200ms", serve(t, answerOK)).Sweep
	if sweep.P99 != 5000 || len(sweep.Steps) != 2 || sweep.Steps[0].Rate != 50 || sweep.Steps[1].Rate > 80 {
		t.Errorf("got %+v", sweep)
	}
}

func TestBenchReportsLostDatagrams(t *testing.T) {
	t.Chdir(t.TempDir())
	silent, err := net.ListenPacket("udp", anyPort)
	must(t, err)
	defer silent.Close()
	url := "udp://" + silent.LocalAddr().String()
	p := startBench(t, "-n", "4", "--timeout", "50ms", "--save", "run.json", "--html", "run.html", "--max-failures", "1%", url)
	p.wantExit(missedStatus)
	wantPhrases(t, p.Output(), "2 sockets on 1 thread", "Lost 4 100% (no echo in 50 ms)")
	wantPhrases(t, readFile(t, "run.html"), "<td>Lost</td><td>4</td>")
	wantPhrases(t, readFile(t, "run.json"), `"format_version": 1`, `"lost": 4`)

	must(t, silent.Close())
	startBench(t, "-d", "1h", url).wantExit(1, url, "nothing listens on that port")
}
