package e2e

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	stdPaths  = []string{"/std/stream", "/std/echo"}
	goodPaths = slices.Concat(stdPaths, strings.Fields("/bytes /ignore /stream /guarded /guarded /sliced /echo /shared /pipe"))
	badPaths  = strings.Fields("/deadline /stall /panic /goexit /halfway /std/panic")
	bodyPaths = strings.Fields("/ignore /echo /shared /pipe /std/echo")
	// failures have that status in place of 200.
	failures = map[string]int{"/deadline": 503, "/panic": 500, "/goexit": 500, "/std/panic": 500}
)

// request is an order on its way.
type request struct {
	*http.Request
	order
	read atomic.Int64
}

func (v *visit) newRequest(path string, size int) *request {
	r := &request{order: order{key: v.random.Uint64(), size: size}}
	if path == "/stall" && v.stall > timeout {
		v.stalled.Store(true)
	}
	method, body := http.MethodGet, io.Reader(nil)
	if slices.Contains(bodyPaths, path) {
		if method, body = http.MethodPost, bytes.NewReader(r.payload()); oneIn(v.random, 2) {
			body = io.MultiReader(body) // which hides its length
		}
	}
	r.Request, _ = http.NewRequest(method, "https://localhost"+path, body) // the URL is sound
	r.Header = http.Header{"Key": {fmt.Sprint(r.key)}, "Size": {fmt.Sprint(size)}, "Nap": {v.stall.String()}}
	return r
}

func (v *visit) anyRequest(largest int) *request {
	paths := goodPaths
	if v.door == netDoor {
		paths = stdPaths
	} else if oneIn(v.random, 8) {
		paths = badPaths
	}
	return v.newRequest(pick(v.random, paths...), upTo(v.random, largest))
}

func (r *request) text() []byte {
	var text bytes.Buffer
	_ = r.Write(&text) // it is all in memory
	return text.Bytes()
}

var errOver = errors.New("the connection has ended, as it should")

// judge returns errOver after a failure that costs the connection.
func (v *visit) judge(r *request, response *http.Response, err error) error {
	path := r.URL.Path
	if err != nil && path == "/halfway" {
		return errOver
	} else if err != nil {
		return fmt.Errorf("%s of %d: %w", path, r.size, err)
	}
	defer response.Body.Close()
	switch status, refused := response.StatusCode, response.Header.Get("Retry-After") != ""; {
	case status == failures[path], refused && (status == 503 || status == 429 && path == "/guarded"):
		_, err = io.Copy(io.Discard, response.Body)
	case v.gateway && status == http.StatusBadGateway && path == "/halfway":
		return errOver
	case v.gateway && status == http.StatusBadGateway:
		err = errors.New("status 502")
	case status != http.StatusOK || failures[path] != 0:
		text, _ := io.ReadAll(response.Body) // as much as there is
		if err = fmt.Errorf("status %d: %.80q", status, text); !slices.Contains([]int{400, 408, 503}, status) {
			err = wrong("%v", err)
		}
	case v.door == proxiedDoor && !strings.HasPrefix(response.Header.Get("Remote"), proxiedClient+":"):
		err = wrong("the client is taken for %s", response.Header.Get("Remote"))
	default:
		err = expect(response.Body, r.payload(), &r.read)
		if path == "/halfway" && err == nil {
			return wrong("a failed response was passed off as whole")
		} else if path == "/halfway" && !isWrong(err) {
			return errOver
		}
	}
	if err != nil {
		return fmt.Errorf("%s of %d: %w", path, r.size, err)
	}
	v.served.Add(1)
	v.keptAlive.Store(true)
	return nil
}

// keepBusy blocks its loop with one short request after another, some of them pipelined, so that it may be moved.
func (v *visit) keepBusy() error {
	in, worker := bufio.NewReader(v.conn), ""
	for range 40 {
		var requests []*request
		var text []byte
		for range 1 + v.random.IntN(3) {
			r := v.newRequest("/work", upTo(v.random, 300))
			requests, text = append(requests, r), append(text, r.text()...)
		}
		v.askedBefore, v.asked, v.answering = v.asked, time.Now(), false
		if _, err := v.conn.Write(text); err != nil {
			return err
		}
		for _, r := range requests {
			response, err := http.ReadResponse(in, r.Request)
			if err := v.judge(r, response, err); err != nil || response.Close {
				return err
			}
			if now := response.Header.Get("Worker"); now != "" && now != worker {
				if worker != "" {
					v.moves.Add(1)
				}
				worker = now
			}
		}
	}
	return nil
}

func (v *visit) speakHTTP1() (err error) {
	in := bufio.NewReader(v.conn)
	for volleys := v.random.IntN(4); volleys >= 0 && err == nil; volleys-- {
		err = v.volley(in, volleys == 0)
	}
	if errors.Is(err, errOver) {
		return nil
	}
	return err
}

// volley pipelines some requests.
func (v *visit) volley(in *bufio.Reader, last bool) (err error) {
	requests, text := make([]*request, pick(v.random, 1, 1, 2, 5)), []byte(nil)
	for i := range requests {
		r := v.anyRequest(largestPayload)
		if requests[i], text = r, append(text, r.text()...); v.readers != nil {
			v.readers.Store(r.key, &r.read)
		}
	}
	defer v.ask(text, last)()
	for _, r := range requests {
		response, failed := http.ReadResponse(in, r.Request)
		v.answering = v.answering || failed == nil
		if err = v.judge(r, response, failed); err == nil && response.Close {
			err = errOver
		}
		if err != nil {
			v.wire.Close() // which frees the writer
			return err
		}
	}
	return nil
}

func (v *visit) speakHTTP2() error {
	transport := &http.Transport{
		ForceAttemptHTTP2: true,
		DialTLSContext:    func(context.Context, string, string) (net.Conn, error) { return v.conn, nil },
	}
	conn, err := transport.NewClientConn(context.Background(), "https", "localhost:443")
	if err != nil {
		return err
	}
	defer conn.Close()
	results := make([]error, 1+v.random.IntN(4))
	var streams sync.WaitGroup
	for i := range results {
		r := v.anyRequest(16 << 10) // more could block the client under a mutex
		streams.Go(func() {
			response, err := conn.RoundTrip(r.Request)
			// A client may send these again, as the server says that it never began them.
			refused := err != nil && v.draining() && (strings.Contains(err.Error(), "graceful shutdown GOAWAY") || conn.Err() != nil || strings.Contains(err.Error(), "not usable"))
			if err = v.judge(r, response, err); !refused && !errors.Is(err, errOver) {
				results[i] = err
			}
		})
	}
	streams.Wait()
	return errors.Join(results...)
}

func (v *visit) followEvents() error {
	r := v.newRequest("/events", 1+v.random.IntN(50))
	defer v.ask(r.text(), false)()
	response, err := http.ReadResponse(bufio.NewReader(v.conn), r.Request) //nolint:bodyclose // the connection is closed instead
	return v.judgeEvents(r, response, err)
}

func (v *visit) judgeEvents(r *request, response *http.Response, err error) error {
	if err != nil || response.StatusCode != http.StatusOK {
		return v.judge(r, response, err)
	}
	v.answering = true
	lines := bufio.NewReader(response.Body)
	for next := 0; next < r.size; {
		line, err := lines.ReadString('\n')
		data, isData := strings.CutPrefix(line, "data: ")
		switch {
		case err == io.EOF && v.draining():
			return nil
		case err != nil:
			return err
		case isData && data != strconv.Itoa(next)+"\n":
			return wrong("event %q came in place of %d", data, next)
		case isData:
			next++
		}
	}
	v.served.Add(1)
	return nil
}
