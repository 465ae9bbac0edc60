package proxy_test

import (
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
)

// cancelAfterASecond is an HTTP/2 upstream that resets each stream with CANCEL.
func cancelAfterASecond(conn net.Conn) {
	_, _ = conn.Write(http2.AppendSettings(nil))
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.Preface)))
	for header := make([]byte, http2.HeaderSize); ; {
		if _, err := io.ReadFull(conn, header); err != nil {
			return
		}
		_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(header)>>8))
		if http2.Type(header[3]) == http2.Headers {
			time.Sleep(time.Second)
			_, _ = conn.Write(http2.AppendReset(nil, binary.BigEndian.Uint32(header[5:]), http2.Cancel))
		}
	}
}

func TestCancelledRPCExceedsItsDeadlineOnlyIfThatHasPassed(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		g := start(r, server.Config{}, proxy.Config{
			Upstreams: []string{"h2c://" + origin.Raw(r, cancelAfterASecond).Address},
			OnRequest: func(out *proxy.Request, _ *server.Request) error {
				if out.Path == "/limited" {
					out.Header.Set("Grpc-Timeout", "1S")
				}
				return nil
			},
		})
		g.speak("HTTP/2.0")
		for _, test := range []struct{ path, timeout, want string }{
			{"/", "", "1"}, {"/", "1S", "4"}, {"/", "1000000u", "4"}, {"/", "30S", "1"}, {"/", "99999999H", "1"}, {"/", "soon", "1"},
			{"/limited", "", "4"},
		} {
			request := g.request("POST", test.path, nil)
			request.Header.Set("Content-Type", "application/grpc")
			if test.timeout != "" {
				request.Header.Set("Grpc-Timeout", test.timeout)
			}
			g.equal(test.path+" "+test.timeout, g.open(request).Header.Get("Grpc-Status"), test.want)
		}
	})
}
