//go:build linux

package load

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// serveHTTP answers the nth request of all, from 1, with reply(n). The reply "close" hangs up.
func serveHTTP(t *testing.T, reply func(n int64) string) int {
	t.Helper()
	return serve(t, answerHTTP(reply))
}

func answerHTTP(reply func(n int64) string) func(net.Conn) {
	var count atomic.Int64
	return func(conn net.Conn) {
		for requests := bufio.NewReader(conn); ; {
			if _, err := http.ReadRequest(requests); err != nil {
				return
			}
			text := reply(count.Add(1))
			if text == "close" {
				return
			}
			_, _ = io.WriteString(conn, text)
		}
	}
}

func TestBenchMarksTheMeasurementAndCountsNoMoreThanWasServedInIt(t *testing.T) {
	for _, job := range []Job{{Depth: 1}, {Depth: 16}} {
		var served atomic.Int64
		job.Path, job.Connections, job.Warmup, job.Duration = "/plaintext", 4, 300*time.Millisecond, 200*time.Millisecond
		job.Port = serveHTTP(t, func(n int64) string {
			served.Store(n)
			return goodReply
		})
		var marks []int64
		result, err := Bench(t.Context(), job, func() { marks = append(marks, served.Load()) })
		if err != nil || len(marks) < 2 {
			t.Fatalf("%+v: got the marks %v and %v", job, marks, err)
		}
		marks = marks[len(marks)-2:]
		if most := marks[1] - marks[0] + int64(2*job.Connections*job.Depth); result.Replies <= 0 || result.Replies > most {
			t.Errorf("%+v: counted %d replies between the marks %v", job, result.Replies, marks)
		}
	}
}

func TestBenchFailsOnBadRepliesAfterGoodOnes(t *testing.T) {
	for name, test := range map[string]struct {
		bad  string
		last int64 // Of the requests that get it.
		want error
	}{
		"one refusal":    {strings.Replace(goodReply, "200 OK", "503 No", 1), 3, ErrWrongReply},
		"one hang-up":    {"close", 3, ErrLost},
		"shorter bodies": {strings.Replace(goodReply, "13\r\n\r\nHello, World!", "0\r\n\r\n", 1), 40, ErrWrongReply},
		"changed bodies": {strings.Replace(goodReply, "!", "?", 1), 1 << 60, ErrWrongReply},
	} {
		port := serveHTTP(t, func(n int64) string {
			if n >= 3 && n <= test.last {
				return test.bad
			}
			return goodReply
		})
		job := Job{Port: port, Path: "/plaintext", Connections: 1, Depth: 1, Duration: 300 * time.Millisecond}
		if _, err := Bench(t.Context(), job, func() {}); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}
