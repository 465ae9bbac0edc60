package main

import (
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

func TestBenchMistakeGetsOneClearLineBeforeAnyLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "body", "text")
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("got %s %s", r.Method, r.URL) })
	for args, want := range map[string]string{
		"":                                     "name the target",
		"URL URL":                              "write one URL",
		strings.Replace(url, "http", "ftp", 1): "ftp",
		"URL --nonsense":                       "unknown flag: --nonsense (see 'rota bench --help')",
		"URL -c 0":                             "write a whole number above zero",
		"URL -d soon":                          "write a time above zero",
		"URL --rate fast":                      "write requests per second",
		"URL --max-p99 50":                     "with its unit",
		"URL --max-failures 0.5":               "with its sign",
		"URL --sweep-steps 3":                  "need a sweep",
		"URL -H Accept":                        "'Name: value'",
		"URL -T a/b -H content-type:c/d":       "Content-Type is already set",
		"URL -m G(T":                           "method",
		"URL -m G(T --pipeline 2 --disable-keepalive": "; requests cannot be pipelined",
		"URL -a ann":                  "user:password",
		"URL -D absent":               "--body-file: open absent: ",
		"URL -D body --body text":     "leave one out",
		"URL --body @body":            "write --body-file",
		"URL --cacert body":           "body has no PEM certificate",
		"URL --cacert body -k":        "would ignore --cacert",
		"URL --key body":              "--key needs --cert",
		"URL --cert body":             "--cert and --key: ",
		"URL --json run.json":         "write --save FILE",
		"URL --json=run.json":         "write --save FILE",
		"URL --html --json":           "name a file",
		"URL --html absent/run.html":  "--html: open absent/run.html: ",
		"URL --save .":                "--save: open .: ",
		"URL --save run --html ./run": "the same file",
		"URL --save body -D body":     "would replace the --body-file",
		"URL -s post.lua":             "wrk's scripts are not supported",
		"URL -q 10":                   "write --rate TOTAL",
		"URL -h2":                     "is --http2 here",
		"URL -host shop":              "write --host",
		"URL -disable-keepalive":      "write --disable-keepalive",
		`URL -d {"id":1}`:             "as with hey's -d, write --body",
		"URL -z 1s -t 20":             "for hey's -t write --timeout",
	} {
		p := start(t, strings.Fields("bench "+strings.ReplaceAll(args, "URL", url))...)
		p.wantExit(1, "rota: ", want)
		if p.Output() != "" || strings.Count(p.Logged(), "\n") != 1 {
			t.Errorf("%s: printed %q and %q", args, p.Output(), p.Logged())
		}
	}
}

func TestBenchOfAnUnreachableTargetFailsAndLeavesFilesAsTheyWere(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "earlier.json", "kept")
	closed, err := net.Listen("tcp", anyPort)
	must(t, err)
	must(t, closed.Close())
	startBench(t, "-d", "1h", "--save", "earlier.json", "--html", "new.html", closed.Addr().String()).wantExit(1, closed.Addr().String(), "refused")
	if files, _ := os.ReadDir("."); len(files) != 1 || readFile(t, "earlier.json") != "kept" {
		t.Errorf("left %v", files)
	}
}

func TestBenchPrintsItsResultThoughAFileCannotBeWrittenAfterAll(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("gone", 0o700))
	url := serve(t, func(http.ResponseWriter, *http.Request) { _ = os.Remove("gone") }) // the exit code shows whether it went
	p := startBench(t, "-n", "1", "--save", "gone/run.json", "--html", "run.html", "--max-p99", "1ns", url)
	p.wantExit(1, "gone/run.json")
	wantPhrases(t, p.Output(), "Successes 1 100%")
	wantPhrases(t, readFile(t, "run.html"), "Threshold missed")
}

func wantParsed[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestBenchTakesFiguresAsPeopleTypeThemAndGuessesAtNone(t *testing.T) {
	wantParsed(t, wholeNumber[int], map[string]int{"010": 10, " 1.1 K": 1100, "10,000": 10_000, "1_000": 1000, "2M": 2e6},
		"", "0", "-1", "1.5", "1,5k", "0x10", "99999999999999999999")
	wantParsed(t, requestRate, map[string]float64{"0.5": 0.5, "10k/s": 10_000, "0": 0}, "", "-5", "NaN", "inf", "5/m")
	wantParsed(t, latencyLimit, map[string]time.Duration{"50 MS": 50 * time.Millisecond, "250µs": 250 * time.Microsecond}, "", "50", "0s", "-1s")
	wantParsed(t, percentage, map[string]float64{"0": 0, " 0.5 %": 0.005, "200%": 2}, "", "%", "5", "-1%", "NaN%")
}
