package server_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// stdProbe follows a script's requests, and is answered only on a connection that was kept.
const stdProbe = "GET /probe HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n"

// stdPair is net/http and Rota, serving the same handler.
type stdPair struct {
	*rig.Rig
	reference, rota net.Addr

	mu      sync.Mutex
	handler http.HandlerFunc
}

// stdEachPair runs test with Rota on each real driver.
func stdEachPair(t *testing.T, test func(*stdPair)) {
	t.Helper()
	t.Parallel() // net/http lingers for half a second over an unread body
	p := new(stdPair)
	reference := httptest.NewUnstartedServer(p)
	reference.Config.ErrorLog = log.New(io.Discard, "", 0)
	reference.Config.Protocols = new(http.Protocols)
	reference.Config.Protocols.SetHTTP1(true)
	reference.Config.Protocols.SetUnencryptedHTTP2(true)
	reference.Start()
	defer reference.Close()
	rig.Real(t, func(r *rig.Rig) {
		p.Rig, p.reference = r, reference.Listener.Addr()
		p.rota = httpStart(r, server.Config{CleartextHTTP2: true}, "127.0.0.1:0", server.FromHTTP(p)).ln.Addr()
		test(p)
	})
}

func (p *stdPair) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	h := p.handler
	p.mu.Unlock()
	if r.URL.Path == "/probe" {
		h = stdSay("probed")
	}
	h(w, r)
}

// stdScript is what a client sends and how it is served.
type stdScript struct {
	handler http.HandlerFunc
	request string
	later   string // sent after the first response's head
	replies int    // final ones; 0 means 1
	raw     bool   // the reply is not HTTP

	onlyHTTP1 bool // net/http's client cannot play it on HTTP/2
}

// stdOutcome is a line for each thing that the client and the handler saw.
type stdOutcome []string

func (o stdOutcome) String() string {
	var text strings.Builder
	for _, line := range o {
		fmt.Fprintf(&text, "\t%.300s\n", line)
	}
	return text.String()
}

// without returns the lines that other lacks.
func (o stdOutcome) without(other stdOutcome) stdOutcome {
	return slices.DeleteFunc(slices.Clone(o), func(line string) bool { return slices.Contains(other, line) })
}

type stdNotesKey struct{}

// stdNote adds what a handler observed to the outcome.
func stdNote(r *http.Request, values ...any) {
	notes := r.Context().Value(stdNotesKey{}).(*stdOutcome)
	*notes = append(*notes, "note "+strings.TrimSpace(fmt.Sprintln(values...)))
}

func (p *stdPair) play(script stdScript) (reference, rota stdOutcome) {
	return p.playOn(p.reference, script.handler, script.converse), p.playOn(p.rota, script.handler, script.converse)
}

func (p *stdPair) playOn(address net.Addr, h http.HandlerFunc, converse func(net.Conn) stdOutcome) stdOutcome {
	client := p.Dial(address)
	defer client.Close()
	var notes stdOutcome
	var running sync.Mutex
	p.mu.Lock()
	p.handler = func(w http.ResponseWriter, r *http.Request) {
		running.Lock()
		defer running.Unlock()
		// A copy would not be given the trailers.
		*r = *r.WithContext(context.WithValue(r.Context(), stdNotesKey{}, &notes))
		notes = append(notes, stdDescribe(r, client)...)
		h(w, r)
	}
	p.mu.Unlock()
	outcome := converse(client)
	running.Lock()
	defer running.Unlock()
	return append(outcome, notes...)
}

// stdDescribe goes by reflection, so that a field which Go adds is compared too.
func stdDescribe(r *http.Request, client net.Conn) (lines stdOutcome) {
	for field, value := range reflect.ValueOf(r).Elem().Fields() {
		switch {
		case !field.IsExported():
		case field.Name == "RemoteAddr":
			lines = append(lines, fmt.Sprint("r.RemoteAddr ", r.RemoteAddr == client.LocalAddr().String()))
		case field.Name == "Body":
			lines = append(lines, fmt.Sprint("r.Body ", r.Body == http.NoBody))
		default:
			lines = append(lines, fmt.Sprintf("r.%s %#v", field.Name, value))
		}
	}
	local := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	_, hasServer := r.Context().Value(http.ServerContextKey).(*http.Server)
	return append(lines, fmt.Sprint("context ", local.String() == client.RemoteAddr().String(), hasServer))
}

func (s stdScript) converse(client net.Conn) (lines stdOutcome) {
	// A server may close before it has read everything, which shows in the replies.
	var sending sync.WaitGroup
	defer sending.Wait()
	defer client.Close()
	sending.Go(func() { _, _ = io.WriteString(client, s.request) })
	in := bufio.NewReader(client)
	if s.raw {
		all, _ := io.ReadAll(in)
		return stdOutcome{fmt.Sprintf("raw %q", all)}
	}
	method, _, _ := strings.Cut(s.request, " ")
	for left := max(s.replies, 1); left > 0; {
		reply, err := http.ReadResponse(in, &http.Request{Method: method}) //nolint:bodyclose // the connection is closed instead
		if err != nil {
			return append(lines, "no reply")
		}
		if s.later != "" {
			_, _ = io.WriteString(client, s.later)
			s.later = ""
		}
		if reply.StatusCode == http.StatusSwitchingProtocols {
			reply.Body = io.NopCloser(in)
		}
		if lines = append(lines, stdDescribeReply(reply)...); reply.StatusCode > http.StatusEarlyHints || reply.StatusCode == http.StatusSwitchingProtocols {
			left--
		}
	}
	sending.Wait()
	_, _ = io.WriteString(client, stdProbe)
	switch rest, _ := io.ReadAll(in); {
	case len(rest) == 0:
		return append(lines, "closed")
	case strings.HasPrefix(string(rest), "HTTP/1.1 200") && strings.Count(string(rest), "HTTP/") == 1 && strings.HasSuffix(string(rest), "probed"):
		return append(lines, "kept")
	default:
		return append(lines, fmt.Sprintf("out of step: %q", rest))
	}
}

func stdDescribeReply(reply *http.Response) stdOutcome {
	body, err := io.ReadAll(reply.Body)
	if _, err := http.ParseTime(reply.Header.Get("Date")); err == nil {
		reply.Header.Set("Date", "valid")
	}
	lines := stdOutcome{fmt.Sprint("status ", reply.StatusCode), fmt.Sprintf("body %q", body)}
	for name, values := range reply.Header {
		lines = append(lines, fmt.Sprintf("%s: %q", name, values))
	}
	for name, values := range reply.Trailer {
		lines = append(lines, fmt.Sprintf("trailer %s: %q", name, values))
	}
	slices.Sort(lines[2:])
	for _, fact := range []struct {
		line  string
		holds bool
	}{{"chunked", reply.TransferEncoding != nil}, {"says close", reply.Close}, {"cut", err != nil}} {
		if fact.holds {
			lines = append(lines, fact.line)
		}
	}
	return lines
}

// stdStep is one thing that a handler does.
type stdStep = http.HandlerFunc

func stdDo(steps ...stdStep) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, step := range steps {
			step(w, r)
		}
	}
}

func stdSay(text string) stdStep {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func stdWrite(text string) stdStep {
	return func(w http.ResponseWriter, r *http.Request) {
		n, err := w.Write([]byte(text))
		stdNote(r, "wrote", n, err)
	}
}

func stdSet(name string, values ...string) stdStep {
	return func(w http.ResponseWriter, _ *http.Request) { w.Header()[name] = values }
}

func stdStatus(status int) stdStep {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func stdFlush(w http.ResponseWriter, _ *http.Request) { w.(http.Flusher).Flush() }

func stdAbort(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func stdPanic(http.ResponseWriter, *http.Request) { panic("broken") }

func stdReadAll(_ http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	stdNote(r, "read", string(body), err != nil, tooLarge, r.Trailer)
}

func stdRead(n int64) stdStep {
	return func(_ http.ResponseWriter, r *http.Request) {
		got, err := io.CopyN(io.Discard, r.Body, n)
		stdNote(r, "read", got, err)
	}
}

func stdLimit(n int64) stdStep {
	return func(w http.ResponseWriter, r *http.Request) { r.Body = http.MaxBytesReader(w, r.Body, n) }
}

func stdCopy(text string) stdStep {
	return func(w http.ResponseWriter, r *http.Request) {
		n, err := io.Copy(w, struct{ io.Reader }{strings.NewReader(text)}) // with no WriteTo, so that ReadFrom is used
		stdNote(r, "copied", n, err)
	}
}

func stdDuplex(w http.ResponseWriter, r *http.Request) {
	stdNote(r, http.NewResponseController(w).EnableFullDuplex())
}

// stdHijack takes the connection, and sends back its next n bytes.
func stdHijack(n int64) stdStep {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		_, err = io.CopyN(conn, buffered, n)
		_, _, again := w.(http.Hijacker).Hijack()
		stdNote(r, err, again)
	}
}
