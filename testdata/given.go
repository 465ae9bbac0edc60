// Package given declares what the fragments of code in the manual take for granted.
package given

import (
	"context"
	"crypto/tls"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/bench"
	"github.com/rota/rota/client"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/observe"
	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/redis"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/scheduler/looptest"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/compress"
	"github.com/rota/rota/server/files"
	"github.com/rota/rota/server/gnetcompat"
	"github.com/rota/rota/server/proxy"
	"github.com/rota/rota/server/servertest"
	"github.com/rota/rota/server/websocket"
)

type (
	Item    struct{ ID string }
	Job     struct{}
	Result  struct{}
	Row     struct{}
	User    struct{}
	userKey struct{}

	cache interface{ Remove(string) bool }
	span  interface{ Child(string) span }
)

var (
	ctx    context.Context
	srv    *server.Server
	mux    *server.Mux
	w      *server.Response
	r      *server.Request
	task   *scheduler.Task
	loop   *reactor.Loop
	topics *server.Topics
	admin  *observe.Admin
	t      *testing.T
	logger *slog.Logger
	db     *sql.DB

	handler, router         http.Handler
	healthz, importRows     server.HandlerFunc
	requestLog              server.Middleware
	basicAuth               func(http.Handler) http.Handler
	devices                 server.TCPService
	cacheEvents             reactor.Handler
	eventHandler            gnet.EventHandler
	tlsConfig, certificates *tls.Config
	rpc                     interface {
		http.Handler
		Serve(net.Listener) error
		GracefulStop()
	}

	id, key, path, dir, user string
	command                  []byte
	job                      Job
	rows                     []Row
	caches                   *cluster.Local[struct{ cache }]
	spans                    map[uint64]span

	authenticate   func(*server.Response, *server.Request) (User, error)
	login          func(*scheduler.Task, string) (string, error)
	findUser       func(context.Context, string) (User, error)
	loadRows       func(context.Context) ([]Row, error)
	migrate, sweep func(context.Context) error
	takeFromOutbox func(context.Context, func([]byte) error) error
	normalize      func(Row) error
	parse          func(*scheduler.Task, string) (Row, error)
	store          func(*scheduler.Task, Row) error
	render         func(Job) Result
	poll           func(*scheduler.Task, *reactor.Loop) error
)
