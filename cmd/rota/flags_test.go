package main

import (
	"net"
	"strings"
	"testing"
	"time"
)

func TestFlagsAreTakenAsPeopleTypeThem(t *testing.T) {
	p := startDemo(t, "--http= 127.0.0.1:0 ", "--echo=localhost:0", "--workers", " 03", "--driver", "Portable", "--drain-timeout", "1.5 S")
	p.AwaitLog(`protocol=echo .* workers=3\n`)
	if got := p.get("/plaintext"); got.body != "Hello, World!" {
		t.Errorf("got %q", got.body)
	}
}

func TestDurationsAreTakenAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"10": 10 * time.Second, "0.5": time.Second / 2, "200 MS": 200 * time.Millisecond, " 1m 30s ": 90 * time.Second, "0": 0,
	} {
		var got duration
		if err := got.Set(text); err != nil || time.Duration(got) != want {
			t.Errorf("%q gave %v, %v; want %v", text, time.Duration(got), err, want)
		}
	}
}

func TestWorkersDefaultToGOMAXPROCS(t *testing.T) {
	t.Setenv("GOMAXPROCS", "5")
	startDemo(t).AwaitLog(`workers=5\n`)
}

func TestTimeoutFlagsCloseSlowClients(t *testing.T) {
	for flag, c := range map[string]struct{ other, request, want string }{
		"--header-timeout": {"--idle-timeout", "GET / HTTP/1.1\r\n", "HTTP/1.1 408 "},
		"--idle-timeout":   {"--header-timeout", "GET /plaintext HTTP/1.1\r\nHost: demo\r\n\r\n", "HTTP/1.1 200 "},
	} {
		conn := startDemo(t, flag, "300ms", c.other, "1h").dial("http")
		must(t, conn.SetDeadline(time.Now().Add(9*time.Second))) // sooner than either default
		send(t, conn, c.request)
		if got := readAll(t, conn); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q", flag, got)
		}
	}
}

func TestMistakeGetsOneClearLineAndExitCode1(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	must(t, err)
	defer taken.Close()
	busy := taken.Addr().String()

	for args, want := range map[string]string{
		"--nonsense":                  "unknown flag: --nonsense (see 'rota demo --help')",
		"extra":                       `"extra"`,
		"--workers":                   "needs an argument: --workers",
		"--https 127.0.0.1:0 --key k": "--https, --cert and --key go together",
		"--https 127.0.0.1:0 --cert absent.pem --key k": "open absent.pem: ",
		"--udp nowhere":                          `bad address "nowhere"`,
		"--redis http://127.0.0.1:1":             "--redis: ",
		"--limit 0":                              "--limit is 0",
		"--rate 0":                               "--rate: Rate is 0",
		"--proxy 127.0.0.1:0":                    "--proxy and --upstream go together",
		"--proxy 127.0.0.1:0 --upstream nowhere": "--upstream: ",
		"--workers many":                         `"--workers" flag: write a whole number`,
		"--workers -1":                           `"--workers" flag: write a whole number`,
		"--workers 100000":                       "Workers is 100000: it must be at most",
		"--driver uring":                         `unknown driver "uring"`,
		"--idle-timeout soon":                    `"--idle-timeout" flag: write a time such as`,
		"--drain-timeout -1s":                    `"--drain-timeout" flag: write a time such as`,
		"--header-timeout=":                      `"--header-timeout" flag: write a time such as`,
		"--http localhost":                       `bad address "localhost": write host:port`,
		"--http http://localhost":                `bad address "http://localhost": write host:port`,
		"--echo 127.0.0.1:70000":                 "the port must be a number from 0 to 65535",
		"--http " + busy:                         busy,
		"--echo " + busy:                         busy,
	} {
		p := start(t, strings.Fields("demo --http "+anyPort+" "+args)...)
		code, got := p.ExitCode(), p.Logged()
		if code != 1 || !strings.HasPrefix(got, "rota: ") || !strings.Contains(got, want) || strings.Count(got, "\n") != 1 {
			t.Errorf("%s: exit code %d and %q; want %q", args, code, got, want)
		}
	}
}

func TestHelpGoesToStandardOutput(t *testing.T) {
	for args, want := range map[string]string{"": "demo", "demo --help": `(default "127.0.0.1:8080")`} {
		p := start(t, strings.Fields(args)...)
		if code := p.ExitCode(); code != 0 || !strings.Contains(p.Output(), want) || strings.Contains(p.Output(), "(default 0") {
			t.Errorf("rota %s: exit code %d and %q", args, code, p.Output())
		}
	}
}
