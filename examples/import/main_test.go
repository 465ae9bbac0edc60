package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/examples/internal/serve"
	"github.com/rota/rota/internal/testing/rig"
)

func records(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "{\"name\":\"bolt\",\"count\":%d}\r\n", i)
	}
	return text.String()
}

// upload returns the reply, and counts the bytes of body that the server has let in.
func upload(r *rig.Rig, insert func(context.Context, []record) (int, error), body string, sent *atomic.Int64) string {
	client := r.Dial(serve.HTTP(r, importer(insert)))
	go func() {
		_, err := fmt.Fprintf(client, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n", len(body))
		for n := 0; err == nil && body != ""; body = body[n:] {
			n, err = io.WriteString(client, body[:min(len(body), 4<<10)])
			sent.Add(int64(n))
		}
	}()
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	r.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r.Must(err)
	return fmt.Sprintf("%d %s %s", response.StatusCode, response.Header.Get("Records-Stored"), strings.TrimSpace(string(text)))
}

func TestUploadIsStoredInOrderAtTheDatabasesPace(t *testing.T) {
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		const total = 60_250
		body, next := records(total), 0
		var sent atomic.Int64
		insert := func(_ context.Context, batch []record) (int, error) {
			time.Sleep(100 * time.Millisecond)
			if ahead := int(sent.Load()) - next*len(body)/total; ahead > 512<<10 {
				return 0, fmt.Errorf("the upload is %d bytes ahead", ahead)
			}
			for _, record := range batch {
				if next++; record.Count != next-1 {
					return 0, fmt.Errorf("record %d is %v", next-1, record)
				}
			}
			return len(batch), nil
		}
		if got := upload(r, insert, body, &sent); got != "200 60250 stored 60250" {
			r.Error(got)
		}
	})
}

func TestBadLineIsNamedWithWhatWasStored(t *testing.T) {
	insert := func(_ context.Context, batch []record) (int, error) { return len(batch), nil }
	rig.Each(t, func(r *rig.Rig) {
		for body, want := range map[string]string{
			records(600) + "\nnonsense\n":          "400 500 line 602 is not a record",
			records(2) + strings.Repeat("x", 9000): "400 0 line 3: the line is too long: the limit is 4096 bytes",
			"":                                     "200 0 stored 0",
		} {
			if got := upload(r, insert, body, new(atomic.Int64)); got != want {
				r.Errorf("got %q, want %q", got, want)
			}
		}
	})
}
