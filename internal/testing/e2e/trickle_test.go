package e2e

import (
	"bufio"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

var trickleSize = flag.Int("trickle", 600, "the smaller of the two sizes that are sent a byte at a time")

const head = " HTTP/1.1\r\nHost: h\r\nKey: 1\r\n"

// shapes make input of about a size, which is answered only once it is whole.
var shapes = map[string]func(size int) (door, string){
	"target": func(n int) (door, string) { return plainDoor, "GET /bytes?" + strings.Repeat("x", n) + head + "\r\n" },
	"field": func(n int) (door, string) {
		return plainDoor, "GET /bytes" + head + "A: " + strings.Repeat("x", n) + "\r\n\r\n"
	},
	"fields": func(n int) (door, string) {
		return plainDoor, "GET /bytes" + head + strings.Repeat("A: b\r\n", n/6) + "\r\n"
	},
	"body": func(n int) (door, string) {
		return plainDoor, fmt.Sprint("POST /echo", head, "Content-Length: ", n, "\r\n\r\n", strings.Repeat("x", n))
	},
	"chunks": func(n int) (door, string) {
		return plainDoor, "POST /std/echo" + head + "Transfer-Encoding: chunked\r\n\r\n" + strings.Repeat("1\r\nx\r\n", n/6) + "0\r\n\r\n"
	},
	"frame": func(n int) (door, string) {
		return framesDoor, string(binary.BigEndian.AppendUint32(nil, uint32(n))) + strings.Repeat("\x00", n)
	},
	"fragments": func(n int) (door, string) {
		fragment := func(op ws.OpCode, last bool) string {
			return string(ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, last, []byte{echoAtOnce}))))
		}
		return plainDoor, "GET /websocket" + head + "Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n" +
			fragment(ws.OpBinary, false) + strings.Repeat(fragment(ws.OpContinuation, false), n/7) + fragment(ws.OpContinuation, true)
	},
}

// Time is only logged: it is for a person to judge, with -v and a larger -trickle.
func TestTenTimesTheBytesOneAtATimeAllocateAboutTenTimesAsMuch(t *testing.T) {
	for name, shape := range shapes {
		var allocated [2]float64
		var took [2]time.Duration
		for i, size := range []int{*trickleSize, 10 * *trickleSize} {
			began := time.Now()
			rig.Simulate(t, 1, sim.Faults{}, func(r *rig.Rig) {
				s := startSite(r, server.Config{MaxRequestLine: 2 * size, MaxHeaderBytes: 2 * size, MaxHeaderCount: size})
				at, input := shape(size)
				allocated[i] = trickle(r, r.Dial(s.doors[at].Addr()), input)
			})
			took[i] = time.Since(began)
		}
		t.Logf("%s: %.1f times the memory, and %.1f times the time", name, allocated[1]/allocated[0], float64(took[1])/float64(took[0]))
		if allocated[1] > 20*allocated[0] {
			t.Errorf("%s: %.0f bytes, and then %.0f", name, allocated[0], allocated[1])
		}
	}
}

func trickle(r *rig.Rig, client rig.Client, input string) (allocated float64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range len(input) {
		_, err := io.WriteString(client, input[i:i+1])
		r.Must(err)
		synctest.Wait()
	}
	r.Must(client.CloseWrite())
	answer, err := io.ReadAll(client)
	if r.Must(err); len(answer) == 0 || strings.HasPrefix(string(answer), "HTTP/1.1 4") {
		r.Errorf("the answer is %.80q", answer)
	}
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func startSite(r *rig.Rig, cfg server.Config) *site {
	cfg.Workers = 1
	ctx, stop := context.WithCancel(context.Background())
	s, wait := launch(ctx, r, cfg, certs.New(r, "localhost"))
	r.Cleanup(func() {
		stop()
		r.Must(wait())
		checkAftermath(r, s)
	})
	return s
}

func TestClientsThatTrickleHeadersOrPipelineWithoutReadingHoldNobodyUp(t *testing.T) {
	const tricklers, pipeliners = 100, 8
	rig.Each(t, func(r *rig.Rig) {
		at := startSite(r, server.Config{HeaderTimeout: rig.Patience}).doors[plainDoor].Addr()
		send := func(client rig.Client, text string) {
			_, err := io.WriteString(client, text)
			r.Must(err)
		}
		var slow []rig.Client
		for range tricklers {
			slow = append(slow, r.Dial(at))
			send(slow[len(slow)-1], "GET /bytes"+head+"Slow: ")
		}
		for i := range pipeliners {
			client := r.Dial(at)
			r.Cleanup(func() { r.Reset(client) })
			go func() {
				for n, err := 0, error(nil); err == nil; n++ {
					_, err = fmt.Fprintf(client, "GET /bytes HTTP/1.1\r\nHost: h\r\nKey: %d\r\nSize: 30000\r\n\r\n", n*pipeliners+i)
				}
			}()
		}
		client := r.Dial(at)
		in := bufio.NewReader(client)
		for round := range 20 {
			for _, c := range slow {
				send(c, "x")
			}
			send(client, fmt.Sprintf("GET /bytes HTTP/1.1\r\nHost: h\r\nKey: good%d\r\n\r\n", round))
			response, err := http.ReadResponse(in, nil)
			r.Must(err)
			response.Body.Close()
			if used, _ := backpressure.MemoryUse(); response.StatusCode != http.StatusOK || used > pipeliners*mostAhead {
				r.Fatalf("got %s, with %d bytes buffered", response.Status, used)
			}
		}
	})
}
