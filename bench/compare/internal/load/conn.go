//go:build linux

package load

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/bench/compare/internal/peer"
)

const (
	// echoMessage is not UTF-8, so package bench sends it over a WebSocket as binary.
	echoMessage = "\xff123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+/"
	maxReply    = 128 << 10
)

// headers are those of a modest real client, so that parsing counts.
var headers = []string{"Host: localhost", "User-Agent: compare", "Accept: text/plain, text/html;q=0.9, */*;q=0.8"}

func request(path string) []byte {
	switch path {
	case Echo:
		return []byte(echoMessage)
	case WebSocket:
		return maskedFrame
	case CompressedWebSocket:
		return compressedFrame
	case Upload:
		return fmt.Appendf(nil, "POST %s HTTP/1.1\r\n%s\r\nContent-Length: %d\r\n\r\n%s", path, strings.Join(headers, "\r\n"), len(peer.Filler), peer.Filler)
	}
	return fmt.Appendf(nil, "GET %s HTTP/1.1\r\n%s\r\n\r\n", path, strings.Join(headers, "\r\n"))
}

// Conn is an ordinary blocking connection, for work whose speed is not measured.
type Conn struct {
	tcp     *net.TCPConn
	wire    io.ReadWriter // What Ask uses: tcp, or TLS over it.
	timeout time.Duration // For each reply to Ask.
	http2   *http2State   // Nil for HTTP/1.1.
}

func address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Dial connects to a port on 127.0.0.1. Cancelling ctx abandons the attempt.
func Dial(ctx context.Context, port int) (Conn, error) { return dialFrom(ctx, 0, port) }

func dialFrom(ctx context.Context, source Source, port int) (Conn, error) {
	dialer := net.Dialer{Timeout: replyTimeout, KeepAlive: -1, Control: source.control}
	conn, err := dialer.DialContext(ctx, "tcp4", address(port))
	if err != nil {
		return Conn{}, err
	}
	tcp := conn.(*net.TCPConn)
	if err := tcp.SetLinger(0); err != nil {
		return Conn{}, errors.Join(err, tcp.Close())
	}
	return Conn{tcp: tcp, wire: tcp, timeout: replyTimeout}, nil
}

// open is Dial followed by the handshakes that the job needs.
func open(ctx context.Context, job Job) (Conn, error) {
	conn, err := dialFrom(ctx, job.source, job.Port)
	if err != nil {
		return Conn{}, err
	}
	conn.timeout = job.timeout()
	if job.HTTP2 {
		conn.http2 = new(http2State)
	}
	if job.HTTP2 && job.TLS != nil {
		job.TLS = job.TLS.Clone()
		job.TLS.NextProtos = []string{"h2"}
	}
	if job.TLS != nil {
		conn.wire = tls.Client(conn.tcp, job.TLS) // It shakes hands within the first request.
	}
	if job.Path == WebSocket || job.Path == CompressedWebSocket {
		err = conn.upgrade(job.Path == CompressedWebSocket)
	}
	if err != nil {
		conn.Close()
		return Conn{}, err
	}
	return conn, nil
}

// probe makes one of the job's requests, and returns the reply after checking it in full.
func probe(ctx context.Context, job Job) ([]byte, error) {
	if job.Path == Datagram {
		return []byte(echoMessage), nil // Package bench checks every one in full.
	}
	conn, err := open(ctx, job)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if job.HTTP2 {
		return conn.Ask(job.Path)
	}
	return conn.roundTrip(job.request(), checkFor(job.Path))
}

// Close resets the connection, so that it does not hold a port in TIME_WAIT.
func (c Conn) Close() { _ = c.tcp.Close() }

// Ask sends one request, checks the reply in full and returns its bytes.
func (c Conn) Ask(path string) ([]byte, error) {
	if c.http2 != nil {
		_, secure := c.wire.(*tls.Conn)
		return c.roundTrip(c.http2.request(path, secure), c.http2.check(path, c.wire))
	}
	return c.roundTrip(request(path), checkFor(path))
}

func checkFor(path string) func(io.Reader) error {
	switch path {
	case Echo:
		return checkExactly(echoMessage)
	case WebSocket:
		return checkExactly(string(echoedFrame))
	case CompressedWebSocket:
		return func(r io.Reader) error { return checkText(r, compressedText, true) }
	case JSON:
		return checkResponse(peer.JSONType, `{"message":"`+peer.Greeting+`"}`)
	case Download:
		return checkResponse(peer.BytesType, string(peer.Filler))
	case File:
		return checkResponse("text/plain", string(peer.FileContent))
	case Upload:
		return checkResponse("text/plain", strconv.Itoa(len(peer.Filler)))
	}
	return checkResponse("text/plain", peer.Greeting)
}

func (c Conn) roundTrip(request []byte, check func(io.Reader) error) ([]byte, error) {
	if err := c.tcp.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return nil, err
	}
	if _, err := c.wire.Write(request); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	var raw bytes.Buffer
	err := check(io.TeeReader(io.LimitReader(c.wire, maxReply), &raw))
	switch {
	case err == nil:
		return raw.Bytes(), nil
	case raw.Len() == 0 || errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	default:
		return nil, fmt.Errorf("%w: %w: %.300q", ErrWrongReply, err, raw.Bytes())
	}
}

func checkExactly(want string) func(io.Reader) error {
	return func(r io.Reader) error {
		reply := make([]byte, len(want))
		if _, err := io.ReadFull(r, reply); err != nil {
			return err
		}
		if string(reply) != want {
			return errors.New("not the message sent")
		}
		return nil
	}
}

func checkResponse(contentType, want string) func(io.Reader) error {
	return func(r io.Reader) error {
		buffered := bufio.NewReader(r)
		reply, err := http.ReadResponse(buffered, nil)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if err != nil {
			return err
		}
		if buffered.Buffered() > 0 {
			return errors.New("more follows the body")
		}
		return checkReply(reply, body, contentType, want)
	}
}

func checkReply(reply *http.Response, body []byte, contentType, want string) error {
	switch {
	case reply.StatusCode != http.StatusOK:
		return errors.New("the status is not 200")
	case string(body) != want:
		return errors.New("not the body expected")
	case reply.ContentLength < 0:
		return errors.New("no Content-Length")
	case !strings.HasPrefix(reply.Header.Get("Content-Type"), contentType):
		return errors.New("not " + contentType)
	case len(reply.Header.Get("Date")) != len(http.TimeFormat):
		return errors.New("no valid Date")
	}
	return nil
}
