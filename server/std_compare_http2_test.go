package server_test

// This file plays the scripts of std_compare_test.go on HTTP/2, without TLS.

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"

	"github.com/rota/rota/internal/testing/rig"
)

// fitsHTTP2 reports whether the script is one well-formed request, which says nothing about its connection.
func (s stdScript) fitsHTTP2() bool {
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(s.request)))
	return err == nil && !s.onlyHTTP1 && !s.raw && s.replies == 0 && r.Proto == "HTTP/1.1" && r.Header["Connection"] == nil && r.Header["Te"] == nil
}

func (p *stdPair) playHTTP2(script stdScript) (reference, rota stdOutcome) {
	return p.playOn(p.reference, script.handler, script.converseHTTP2), p.playOn(p.rota, script.handler, script.converseHTTP2)
}

// checkHTTP2 is given net/http's outcome on HTTP/1.1. Where its two versions differ, Rota may follow either.
func (p *stdPair) checkHTTP2(script stdScript, onHTTP1 stdOutcome) error {
	if !script.fitsHTTP2() {
		return nil
	}
	reference, rota := p.playHTTP2(script)
	missing, extra := reference.without(rota).without(reference.without(onHTTP1)), rota.without(reference).without(onHTTP1)
	if len(missing)+len(extra) > 0 || !slices.Contains(rota, "context true true") {
		return fmt.Errorf("on HTTP/2, only net/http has\n%vand only Rota\n%v", reference.without(rota), rota.without(reference))
	}
	return nil
}

func (s stdScript) converseHTTP2(client net.Conn) (lines stdOutcome) {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return client, nil },
		Protocols:   new(http.Protocols), DisableCompression: true, ExpectContinueTimeout: rig.Patience,
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	conn, err := transport.NewClientConn(context.Background(), "http", "test:80")
	if err != nil {
		return stdOutcome{"no connection"}
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()

	// A body that the script leaves unfinished stays open.
	text, more := io.Pipe()
	var sending sync.WaitGroup
	defer sending.Wait()
	defer text.Close()
	sendLater := sync.OnceFunc(func() { sending.Go(func() { _, _ = io.WriteString(more, s.later) }) })
	r, err := http.ReadRequest(bufio.NewReader(io.MultiReader(strings.NewReader(s.request), text)))
	if err != nil {
		return stdOutcome{"no request"}
	}
	r.URL.Scheme, r.URL.Host, r.RequestURI = "http", "test", ""
	r.Header["User-Agent"] = nil
	r.Header.Del("Trailer") // a client announces those in r.Trailer
	if r.Body != http.NoBody {
		r.Body = struct {
			io.Reader
			io.Closer
		}{r.Body, text}
	}
	var interim stdOutcome
	*r = *r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			interim = append(interim, stdDescribeReply(&http.Response{StatusCode: status, Header: http.Header(header), Body: http.NoBody})...)
			sendLater()
			return nil
		},
	}))
	reply, err := conn.RoundTrip(r)
	if err != nil {
		return stdOutcome{"no reply"}
	}
	defer reply.Body.Close()
	sendLater()
	return append(interim, stdDescribeReply(reply)...)
}
