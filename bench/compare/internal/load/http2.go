//go:build linux

package load

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/internal/wire/http2"
)

// A unary call's messages: each a protobuf StringValue, which is a tag, a length and the text.
const (
	callType    = "application/proto"
	callMessage = "\n\x05World"
	callReply   = "\n\x0d" + peer.Greeting
)

// http2State is what a [Conn] needs to ask one request at a time over HTTP/2. It is small enough for thousands.
type http2State struct {
	next    uint32 // The id of the next stream, less one.
	reader  http2.Reader
	encoder http2.Encoder
	decoder http2.Decoder
}

var headLimits = http2.Limits{Bytes: maxReply, Fields: 100}

func (s *http2State) request(path string, secure bool) (out []byte) {
	if s.next == 0 {
		out = http2.AppendSettings([]byte(http2.Preface), http2.Setting{ID: http2.EnablePush})
	}
	id, method, scheme := s.next+1, http.MethodGet, "http"
	s.next += 2
	if path == peer.CallPath {
		method = http.MethodPost
	}
	if secure {
		scheme = "https"
	}
	start := len(out)
	out = http2.BeginHeaders(out)
	for _, line := range append([]string{":method: " + method, ":scheme: " + scheme, ":path: " + path}, http2Headers(path)...) {
		name, value, _ := strings.Cut(line, ": ")
		out = s.encoder.AppendField(out, name, value)
	}
	out = http2.EndHeaders(out, start, id, method == http.MethodGet)
	if method == http.MethodPost {
		out = append(http2.AppendDataHeader(out, id, len(callMessage), true), callMessage...)
	}
	return out
}

// http2Headers spells the usual headers for HTTP/2.
func http2Headers(path string) (lines []string) {
	for _, line := range headers {
		name, value, _ := strings.Cut(strings.Replace(line, "Host", ":authority", 1), ": ")
		lines = append(lines, strings.ToLower(name)+": "+value)
	}
	if path == peer.CallPath {
		lines = append(lines, "content-type: "+callType, "connect-protocol-version: 1")
	}
	return lines
}

// check reads frames until the reply has ended, and answers the server's settings on w.
func (s *http2State) check(path string, w io.Writer) func(io.Reader) error {
	return func(r io.Reader) error {
		reply, body := &http.Response{Header: http.Header{}}, []byte(nil)
		for buffer, ended := make([]byte, 1024), false; !ended; {
			n, err := r.Read(buffer)
			for in := buffer[:n]; len(in) > 0 && err == nil; {
				var f http2.Frame
				rest, whole, bad := s.reader.Next(&f, in, &headLimits)
				switch {
				case bad != nil:
					err = bad
				case !whole:
				case f.Type == http2.Settings && !f.Ack:
					_, err = w.Write(http2.AppendSettingsAck(nil))
				case f.Type == http2.GoAway || f.Type == http2.Reset:
					err = errors.New(f.Code.String())
				case f.Type == http2.Headers:
					err = s.decode(reply, f.Payload)
				case f.Type == http2.Data:
					body = append(body, f.Payload...)
				}
				in, ended = rest, ended || whole && f.EndStream
			}
			if err != nil {
				return err
			}
		}
		if path == peer.CallPath {
			return checkReply(reply, body, callType, callReply)
		}
		return checkReply(reply, body, "text/plain", peer.Greeting)
	}
}

func (s *http2State) decode(reply *http.Response, block []byte) error {
	var head http2.Head
	if bad := s.decoder.Decode(&head, block, &headLimits); bad != nil {
		return bad
	}
	reply.StatusCode, reply.ContentLength = head.ResponseStatus(), head.ContentLength
	for _, f := range head.Fields {
		reply.Header.Add(f.Name, f.Value)
	}
	return nil
}

// UploadHTTP2 times a POST by net/http's client, without TLS. The reply must be the body's digest, or its size if path is [Upload].
// An empty POST opens the connection first, so the server's windows have had no reason to grow.
func UploadHTTP2(ctx context.Context, address, path string, size int) (time.Duration, error) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	conn, err := transport.NewClientConn(ctx, "http", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	post := func(body []byte) (time.Duration, error) {
		want := fmt.Sprintf("%x", sha256.Sum256(body))
		if path == Upload {
			want = fmt.Sprint(len(body))
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+path, bytes.NewReader(body))
		if err != nil {
			return 0, err
		}
		start := time.Now()
		reply, err := conn.RoundTrip(request)
		if err != nil {
			return 0, fmt.Errorf("%w: %w", ErrLost, err)
		}
		defer reply.Body.Close()
		answer, err := io.ReadAll(reply.Body)
		if string(answer) != want {
			err = cmp.Or(err, fmt.Errorf("%w: %s, with %.100q", ErrWrongReply, reply.Status, answer))
		}
		return time.Since(start), err
	}
	if _, err := post(nil); err != nil {
		return 0, err
	}
	return post(bytes.Repeat(peer.Filler, size/len(peer.Filler)+1)[:size])
}
