package main

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// listedRoutes is what the index page must name.
var listedRoutes = []string{"/plaintext", "/json", "/echo", "/size", "/bytes", "/sha256", "/sleep", "/limited", "/cpu", "/events", "/whoami", "/panic", "/ws", "/publish", "/subscribe"}

func TestRoutesReplyAsDocumented(t *testing.T) {
	p := startDemo(t)
	large := strings.Repeat("\x00\xffdata", 200_000)
	for _, c := range []struct{ method, path, body, contentType, want string }{
		{"GET", "/plaintext", "", "text/plain", "Hello, World!"},
		{"GET", "/json", "", "application/json", `{"message":"Hello, World!"}`},
		{"GET", "/echo", "", "", ""},
		{"POST", "/echo", "hello", "", "hello"},
		{"PUT", "/echo", large, "", large},
		{"GET", "/sleep?ms=0", "", "text/plain", "ok"},
	} {
		got := p.request(c.method, c.path, c.body)
		if got.status != http.StatusOK || got.body != c.want || !strings.HasPrefix(got.header.Get("Content-Type"), c.contentType) {
			t.Errorf("%s %s: %d, %v, %.80q", c.method, c.path, got.status, got.header, got.body)
		}
		if _, err := http.ParseTime(got.header.Get("Date")); err != nil || got.header.Get("Content-Length") != strconv.Itoa(len(c.want)) {
			t.Errorf("%s %s lacks Date or Content-Length: %v", c.method, c.path, got.header)
		}
	}
}

func TestIndexListsEveryRouteAndItsLinksWork(t *testing.T) {
	p := startDemo(t)
	page := p.get("/")
	if !strings.HasPrefix(page.header.Get("Content-Type"), "text/html") {
		t.Errorf("the header is %v", page.header)
	}
	for _, route := range listedRoutes {
		if !strings.Contains(page.body, route+"</code>") {
			t.Errorf("%s is not listed", route)
		}
	}
	links := regexp.MustCompile(`<a href="([^"]+)"`).FindAllStringSubmatch(page.body, -1)
	if len(links) == 0 {
		t.Error("there are no links")
	}
	for _, link := range links {
		if got := p.request(http.MethodHead, html.UnescapeString(link[1]), ""); got.status != http.StatusOK && !strings.HasSuffix(link[1], "/panic") {
			t.Errorf("%s: %d", link[1], got.status)
		}
	}
}

func TestBytesSendsExactlyN(t *testing.T) {
	p := startDemo(t)
	for _, n := range []int{0, 1, 64<<10 - 1, 64 << 10, 64<<10 + 1, 3_000_000} {
		if got := p.get(fmt.Sprint("/bytes?n=", n)); got.status != http.StatusOK || len(got.body) != n {
			t.Errorf("n=%d: %d, with %d bytes", n, got.status, len(got.body))
		}
	}
}

func TestEndlessBytesLeaveTheLoopFree(t *testing.T) {
	const endless = "/bytes?n=9223372036854775807"
	p := startDemo(t, "--workers", "1")
	p.stream(endless) // and never read
	p.request(http.MethodHead, endless, "")
	if got := p.get("/plaintext"); got.status != http.StatusOK {
		t.Errorf("got %d", got.status)
	}
}

func TestSleepWaitsWithoutHoldingTheLoop(t *testing.T) {
	p := startDemo(t, "--workers", "1")
	send(t, p.dial("http"), "GET /sleep?ms=3600000 HTTP/1.1\r\nHost: demo\r\n\r\n")
	began := time.Now()
	if got := p.get("/sleep?ms=50"); got.body != "ok" || time.Since(began) < 50*time.Millisecond {
		t.Errorf("got %q after %v", got.body, time.Since(began))
	}
}

func TestEventsKeepComingATenthOfASecondApart(t *testing.T) {
	p := startDemo(t)
	began := time.Now()
	header, body := p.stream("/events")
	for events := 0; events < 3; {
		line, err := body.ReadString('\n')
		if must(t, err); strings.HasPrefix(line, "data: ") {
			events++
		}
	}
	if took := time.Since(began); took < 200*time.Millisecond || header.Get("Content-Type") != "text/event-stream" {
		t.Errorf("three events came in %v, with %v", took, header)
	}
}

func TestWhoamiRotatesOverTheWorkers(t *testing.T) {
	p := startDemo(t, "--workers", "3")
	for i := range 7 {
		conn := p.dial("http")
		send(t, conn, "GET /whoami HTTP/1.0\r\n\r\n")
		_, body, _ := strings.Cut(readAll(t, conn), "\r\n\r\n")
		var got map[string]any
		must(t, json.Unmarshal([]byte(body), &got))
		if got["pid"] != float64(p.Cmd.Process.Pid) || got["worker"] != float64(i%3) || got["remote"] != conn.LocalAddr().String() {
			t.Errorf("connection %d, from %v, got %s", i, conn.LocalAddr(), body)
		}
	}
}

func TestPanicGets500AndIsLoggedWithItsStack(t *testing.T) {
	p := startDemo(t, "--workers", "1")
	if got := p.get("/panic"); got.status != http.StatusInternalServerError || strings.Contains(got.body, "panic") {
		t.Errorf("got %d, %q", got.status, got.body)
	}
	p.AwaitLog(`asked to panic.*routes\.go`)
	if got := p.get("/plaintext"); got.status != http.StatusOK {
		t.Errorf("the next request got %d", got.status)
	}
}

func TestBadParameterGets400WithItsName(t *testing.T) {
	p := startDemo(t)
	for route, name := range map[string]string{"/bytes": "n", "/sleep": "ms", "/limited": "ms", "/cpu": "rounds"} {
		paths := []string{route}
		for _, value := range []string{"", "abc", "-1", "1.5", "%zz", "99999999999999999999"} {
			paths = append(paths, route+"?"+name+"="+value)
		}
		for _, path := range paths {
			if got := p.get(path); got.status != http.StatusBadRequest || !strings.Contains(got.body, "parameter "+name+" ") {
				t.Errorf("%s: %d, %q", path, got.status, got.body)
			}
		}
	}
}

func TestRequestsThatNoRouteTakesAreRefused(t *testing.T) {
	p := startDemo(t)
	for _, c := range []struct {
		method, path, body string
		want               int
	}{
		{"GET", "/nowhere", "", http.StatusNotFound},
		{"POST", "/plaintext", "", http.StatusMethodNotAllowed},
		{"POST", "/echo", strings.Repeat("x", 8<<20+1), http.StatusRequestEntityTooLarge},
	} {
		if got := p.request(c.method, c.path, c.body); got.status != c.want {
			t.Errorf("%s %s: %d, want %d", c.method, c.path, got.status, c.want)
		}
	}
}
