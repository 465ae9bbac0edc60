package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

// stdFile counts what passes through Read, which sendfile goes around.
type stdFile struct {
	*os.File
	read    int
	rewound chan struct{}
}

func (f *stdFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	f.read += n
	return n, err
}

func (f *stdFile) Seek(offset int64, whence int) (int64, error) {
	if offset < 0 {
		select {
		case f.rewound <- struct{}{}:
		default:
		}
	}
	return f.File.Seek(offset, whence)
}

// stdServeFile serves httpPayload, followed by zeros up to size.
func (s *httpSite) stdServeFile(size int64) (served <-chan *stdFile, rewound <-chan struct{}) {
	name := filepath.Join(s.TempDir(), "file")
	s.Must(os.WriteFile(name, []byte(httpPayload()), 0o600))
	s.Must(os.Truncate(name, size))
	done, seeks := make(chan *stdFile, 1), make(chan struct{}, 1)
	s.stdMount(func(w http.ResponseWriter, r *http.Request) {
		opened, err := os.Open(name)
		if err != nil {
			panic(err)
		}
		defer opened.Close()
		file := &stdFile{File: opened, rewound: seeks}
		http.ServeContent(w, r, "file.png", time.Time{}, file)
		done <- file
	})
	return done, seeks
}

func TestFileAndRangeGoBySendfileOnEpollAndByCopyElsewhere(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		served, _ := s.stdServeFile(1 << 20)
		c := s.dial("")
		for _, part := range []struct {
			field            string
			status, from, to int
			large            bool
		}{{"A: b", 200, 0, 1 << 20, true}, {"Range: bytes=1000-299999", 206, 1000, 300000, true}, {"Range: bytes=5-999", 206, 5, 1000, false}} {
			c.send(httpHead("GET /", part.field)).want(part.status, httpPayload()[part.from:part.to])
			read := rig.Receive(s, served).read
			s.equal(fmt.Sprintf("sendfile, with %d bytes read", read), read < part.to-part.from, part.large && s.Driver == string(reactor.Epoll))
		}
		c.wantAlive()
		s.wantNoFailureLogged()
	})
}

func TestFileEndsWhenItsClientLeavesOrStalls(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"leaves": time.Hour, "stalls": 30 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			httpEach(t, server.Config{WriteTimeout: timeout}, func(s *httpSite) {
				served, _ := s.stdServeFile(256 << 20)
				c := s.dial(stdGet)
				if name == "leaves" {
					s.wantNext(c.head().Body, httpPayload())
					s.Reset(c.Client)
				}
				rig.Receive(s, served)
				s.dial("").wantAlive()
				s.wantNoFailureLogged()
			})
		})
	}
}

func TestFileReachesAPausingClientWholeWhereSendfileFallsBackToCopying(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		if r.Driver != string(reactor.Epoll) {
			r.Skip("only epoll lends its socket")
		}
		s := httpStart(r, server.Config{}, "unix:"+stdSocketPath(r.T), nil)
		_, rewound := s.stdServeFile(4 << 20)
		c := s.dial(stdGet)
		rig.Receive(s, rewound)
		c.want(200, httpPayload()+strings.Repeat("\x00", 3<<20))
	})
}

// stdSocketPath is shorter than one in t.TempDir, as a socket's must be.
func stdSocketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "rota")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "socket")
}
