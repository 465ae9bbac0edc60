package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/client"
	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
)

func pieces(text string) backpressure.Source[[]byte] {
	return backpressure.FromSeq(slices.Chunk([]byte(text), 50_000))
}

func readAll(t *scheduler.Task, call *client.Call) (string, error) {
	defer call.Stop(t, nil)
	all, err := io.ReadAll(backpressure.NewReader(t, call))
	return string(all), err
}

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	eachVersion(t, rig.Each, client.Config{}, echo, func(c *trial, t *scheduler.Task) {
		for _, length := range []int64{0, int64(len(payload))} {
			c.equal("from a source", text(c.Do(t, &client.Request{Method: "POST", URL: c.url, Source: pieces(payload), ContentLength: length})), payload)
		}
		call, err := c.Upload(t, &client.Request{Method: "POST", URL: c.url})
		c.Must(err)
		for _, word := range []string{"a", "b"} {
			c.Must(call.Send(t, []byte(word)))
			got, err := call.Next(t)
			c.Must(err)
			c.equal("a conversation", string(got), word)
		}
		c.Must(call.End(t, nil))
		rest, err := readAll(t, call)
		c.equal("its end", fmt.Sprint(rest, err), "<nil>")
		c.equal("connections", c.upstream.Accepted.Load(), 1)
	})
}

func TestStreamedGzipIsUndone(t *testing.T) {
	eachVersion(t, virtual, client.Config{}, gzipped, func(c *trial, t *scheduler.Task) {
		for path, want := range map[string]error{"/": nil, "/cut": client.ErrMalformed} {
			call, err := c.Open(t, &client.Request{URL: c.url + path})
			c.Must(err)
			got, err := readAll(t, call)
			c.wantErr(err, want)
			c.equal("it is whole", got == payload, want == nil)
		}
	})
}

func TestSlowReaderHoldsItsUpstreamBackAndAForgottenCallEndsWithItsTask(t *testing.T) {
	var produced, running atomic.Int64
	eachVersion(t, virtual, client.Config{Timeout: time.Second}, func(w http.ResponseWriter, _ *http.Request) {
		produced.Store(0)
		running.Add(1)
		defer running.Add(-1)
		for err := error(nil); err == nil; produced.Add(10_000) {
			_, err = io.WriteString(w, payload[:10_000])
		}
	}, func(c *trial, t *scheduler.Task) {
		call, err := scheduler.Go(context.Background(), t.Loop(), func(t *scheduler.Task) (*client.Call, error) {
			call, err := c.Open(t, &client.Request{URL: c.url})
			return call, errors.Join(err, t.Sleep(30*time.Second))
		}).Await(t)
		c.Must(err)
		c.equal("it is held back", running.Load() == 1 && produced.Load() < 1<<20, true)
		c.Must(t.Sleep(time.Second))
		c.equal("handlers upstream", running.Load(), 0)
		_, err = call.Next(t)
		c.wantErr(err, context.Canceled)
	})
}

// counted is a source that notes how it was used.
type counted struct {
	backpressure.Source[[]byte]
	reads, stops int
	fail         error // after the first piece
}

func (s *counted) Next(t *scheduler.Task) ([]byte, error) {
	s.reads++
	if s.reads > 1 && s.fail != nil {
		return nil, errors.Join(s.fail, t.Sleep(time.Second))
	}
	return s.Source.Next(t)
}

func (s *counted) Stop(t *scheduler.Task, cause error) {
	s.stops++
	s.Source.Stop(t, cause)
}

func TestUploadThatIsRefusedOrBreaksOff(t *testing.T) {
	read := make(chan error, 1)
	eachVersion(t, virtual, client.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refuse" {
			http.Error(w, "no", http.StatusRequestEntityTooLarge)
			return
		}
		_, err := io.Copy(io.Discard, r.Body)
		read <- err
	}, func(c *trial, t *scheduler.Task) {
		for _, header := range []http.Header{nil, {"Expect": {"100-continue"}}} {
			source := &counted{Source: pieces(payload + payload + payload)}
			c.equal("refusal", text(c.Do(t, &client.Request{Method: "POST", URL: c.url + "/refuse", Header: header, Source: source})), "no\n")
			c.equal("stops, and whether it was read", fmt.Sprint(source.stops, source.reads > 0), fmt.Sprint(1, header == nil))
		}
		source := &counted{Source: pieces(payload), fail: errors.New("the disk failed")}
		_, err := c.Do(t, &client.Request{Method: "POST", URL: c.url, Source: source, Header: http.Header{"Expect": {"100-continue"}}})
		c.wantErr(err, source.fail)
		c.Must(t.Sleep(time.Second))
		c.equal("the upstream saw it fail", len(read) == 1 && <-read != nil, true)
	})
}

// failsLast gives all its bytes, and then an error in place of its end, as a source that verifies a checksum does.
type failsLast struct {
	backpressure.Source[[]byte]
	when <-chan struct{}
	err  error
}

func (s *failsLast) Next(t *scheduler.Task) ([]byte, error) {
	if p, err := s.Source.Next(t); err == nil {
		return p, nil
	}
	return scheduler.Offload(t, func(ctx context.Context) ([]byte, error) {
		select {
		case <-s.when:
		case <-ctx.Done():
		}
		return nil, s.err
	})
}

func TestSourceThatFailsAfterItsStatedLengthIsNotWholeUpstream(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		began, read := make(chan struct{}), make(chan error, 1)
		c := newTrial(r, client.Config{}, origin.Script(r, func(conn net.Conn, request *http.Request) bool {
			_, _ = io.CopyN(io.Discard, request.Body, request.ContentLength-1)
			close(began)
			_, err := io.ReadAll(request.Body)
			read <- err
			_, _ = io.Copy(io.Discard, conn) // so that the source's error is what ends the call
			return false
		}))
		source := &failsLast{Source: pieces("damaged"), when: began, err: errors.New("the checksum is wrong")}
		c.run(func(t *scheduler.Task) {
			_, err := c.Do(t, &client.Request{Method: "POST", URL: c.url, Source: source, ContentLength: int64(len("damaged"))})
			c.wantErr(err, source.err)
		})
		c.equal("the upstream saw it fail", rig.Receive(r, read) != nil, true)
	})
}

func TestRedirectThatCannotStartFailsEveryWaitForTheReply(t *testing.T) {
	eachVersion(t, virtual, client.Config{MaxRedirects: 1}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		http.Redirect(w, r, "https:nohost", http.StatusSeeOther)
	}, func(c *trial, t *scheduler.Task) {
		call, err := c.Upload(t, &client.Request{Method: "POST", URL: c.url, Source: pieces("body")})
		c.Must(err)
		defer call.Stop(t, nil)
		ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
		defer cancel()
		_, first := call.Response(t)
		c.equal("the redirect is refused", strings.Contains(fmt.Sprint(first), "has no host"), true)
		_, err = scheduler.Go(ctx, t.Loop(), call.Response).Await(t)
		c.equal("a second Response", err, first)
		_, err = scheduler.Go(ctx, t.Loop(), call.Next).Await(t)
		c.equal("Next", err, first)
	})
}

// silent is a source that gives nothing until its task is cancelled.
type silent struct{ backpressure.Source[[]byte] }

func (silent) Next(t *scheduler.Task) ([]byte, error) { return nil, t.Sleep(time.Hour) }

func TestRedirectDuringAnUploadIsFollowedOnceForTwoTasks(t *testing.T) {
	var followed atomic.Int64
	eachVersion(t, virtual, client.Config{MaxRedirects: 5}, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			followed.Store(0)
			_ = http.NewResponseController(w).EnableFullDuplex()
			http.Redirect(w, r, "/done", http.StatusSeeOther)
			w.(http.Flusher).Flush()
			return
		}
		fmt.Fprint(w, followed.Add(1))
	}, func(c *trial, t *scheduler.Task) {
		call, err := c.Upload(t, &client.Request{Method: "POST", URL: c.url, Source: silent{pieces("")}})
		c.Must(err)
		other := scheduler.Go(context.Background(), t.Loop(), call.Response)
		got, err := readAll(t, call)
		c.equal("the body", fmt.Sprint(got, err), "1<nil>")
		_, err = other.Await(t)
		c.wantErr(err, nil)
		c.Must(t.Sleep(time.Second))
		c.equal("times followed", followed.Load(), 1)
	})
}

func TestCallThatEndedWithItsTaskFollowsNoRedirect(t *testing.T) {
	var followed atomic.Int64
	eachVersion(t, virtual, client.Config{MaxRedirects: 1}, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			followed.Add(1)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		http.Redirect(w, r, "/done", http.StatusSeeOther)
	}, func(c *trial, t *scheduler.Task) {
		call, err := scheduler.Go(context.Background(), t.Loop(), func(t *scheduler.Task) (*client.Call, error) {
			call, err := c.Upload(t, &client.Request{Method: "POST", URL: c.url, Source: pieces("body")})
			return call, errors.Join(err, t.Sleep(time.Second))
		}).Await(t)
		c.Must(err)
		c.Must(t.Sleep(time.Second))
		_, err = call.Response(t)
		c.equal("it failed", err != nil, true)
		c.equal("times followed", followed.Load(), 0)
	})
}
