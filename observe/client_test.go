package observe_test

// This file is the tests' side of a service, which may be in this process or another.

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/testing/rig"
)

var oneShot = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: rig.Patience}

func download(client *http.Client, url string) (status int, body string, err error) {
	reply, err := client.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(data), err
}

type target struct {
	*rig.Rig
	addr     net.Addr
	adminURL string
}

func (s *target) url(path string) string { return "http://" + s.addr.String() + path }

func (s *target) get(url string, want int) string {
	s.Helper()
	status, body, err := download(oneShot, url)
	if s.Must(err); status != want {
		s.Fatalf("%s: got %d, want %d: %.200s", url, status, want, body)
	}
	return body
}

func (s *target) scrape() samples {
	s.Helper()
	return parseSamples(s.get(s.adminURL+"/metrics", http.StatusOK))
}

func (s *target) snapshot() (all metrics.Snapshot) {
	s.Helper()
	s.Must(json.Unmarshal([]byte(s.get(s.adminURL+"/debug/vitals", http.StatusOK)), &all))
	return all
}

// await returns the first scrape in which the series that match selector add up to want.
func (s *target) await(selector string, want float64) samples {
	s.Helper()
	return s.awaitThat(selector, func(sum float64) bool { return sum == want })
}

func (s *target) awaitAtLeast(selector string, least float64) samples {
	s.Helper()
	return s.awaitThat(selector, func(sum float64) bool { return sum >= least })
}

func (s *target) awaitThat(selector string, good func(sum float64) bool) samples {
	s.Helper()
	for deadline := time.Now().Add(rig.Patience / 3); ; time.Sleep(10 * time.Millisecond) {
		got := s.scrape()
		if len(got.match(selector)) > 0 && good(got.sum(selector)) {
			return got
		}
		if name, _, _ := strings.Cut(selector, "{"); time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s, with %v", selector, got.match(name))
		}
	}
}

// samples has the value of each series, as Prometheus's text writes it.
type samples map[string]float64

func parseSamples(text string) samples {
	all := samples{}
	for line := range strings.Lines(text) {
		if i := strings.LastIndexByte(line, ' '); !strings.HasPrefix(line, "#") {
			all[line[:i]], _ = strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
		}
	}
	return all
}

// match takes a name, or one with some of its labels, as in PromQL.
func (all samples) match(selector string) samples {
	name, labels, _ := strings.Cut(strings.TrimSuffix(selector, "}"), "{")
	found := samples{}
	for series, value := range all {
		matches := series == name || strings.HasPrefix(series, name+"{")
		for label := range strings.SplitSeq(labels, ",") {
			matches = matches && (label == "" || strings.Contains(series, "{"+label) || strings.Contains(series, ","+label))
		}
		if matches {
			found[series] = value
		}
	}
	return found
}

func (all samples) sum(selector string) (total float64) {
	for _, value := range all.match(selector) {
		total += value
	}
	return total
}

// want also fails if there is no such series.
func (all samples) want(t testing.TB, sums map[string]float64) {
	t.Helper()
	for selector, want := range sums {
		if name, _, _ := strings.Cut(selector, "{"); len(all.match(selector)) == 0 || all.sum(selector) != want {
			t.Errorf("%s: want %v, got %v", selector, want, all.match(name))
		}
	}
}

func (all samples) wantAtLeast(t testing.TB, selector string, least float64) {
	t.Helper()
	if name, _, _ := strings.Cut(selector, "{"); all.sum(selector) < least {
		t.Errorf("%s: want at least %v, got %v", selector, least, all.match(name))
	}
}

// wire is one connection, for HTTP/1 by hand.
type wire struct {
	rig.Client
	r  *rig.Rig
	in *bufio.Reader
}

func getOf(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: test\r\n\r\n" }

func (s *target) dial(text string) *wire {
	s.Helper()
	c := s.Dial(s.addr)
	return (&wire{c, s.Rig, bufio.NewReader(c)}).send(text)
}

func (w *wire) send(text string) *wire {
	w.r.Helper()
	_, err := io.WriteString(w, text)
	w.r.Must(err)
	return w
}

func (w *wire) reply() (status int, body string) {
	w.r.Helper()
	reply, err := http.ReadResponse(w.in, nil)
	w.r.Must(err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	w.r.Must(err)
	return reply.StatusCode, string(data)
}

func (w *wire) want(status int) string {
	w.r.Helper()
	got, body := w.reply()
	if got != status {
		w.r.Fatalf("got %d, want %d: %.200s", got, status, body)
	}
	return body
}
