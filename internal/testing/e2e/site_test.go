package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

// door names a listener.
type door string

const (
	plainDoor   door = "plain"
	secureDoor  door = "secure"
	proxiedDoor door = "proxied"
	netDoor     door = "net" // net/http's own server, on a NetListener
	framesDoor  door = "frames"
	sealedDoor  door = "sealed" // frames over TLS
	relayDoor   door = "relay"  // a proxy to frames
	udpDoor     door = "udp"
	forwardDoor door = "forward" // a proxy to udp
)

const (
	anyPort = "127.0.0.1:0"
	permits = 2
)

// site is a server with a handler of every kind.
type site struct {
	*server.Server
	ledger
	mux    *server.Mux
	doors  map[door]*cluster.Listener
	net    *server.NetListener
	sem    *semaphore.Semaphore
	topics *server.Topics

	publishers atomic.Int64 // so far
}

func newSite(cfg server.Config, certificate *tls.Config) (*site, error) {
	cfg.CleartextHTTP2 = true
	s := &site{Server: server.New(cfg), ledger: ledger{log: cfg.Logger}, mux: server.NewMux()}
	sem, semErr := semaphore.New(semaphore.Config{Limit: permits, Queue: 3, Timeout: 50 * time.Millisecond})
	topics, topicsErr := server.NewTopics(server.TopicsConfig{})
	upgrade, upgradeErr := websocket.New(s.webSocket())
	if err := errors.Join(semErr, topicsErr, upgradeErr); err != nil {
		return nil, err
	}
	s.sem, s.topics = sem, topics
	s.addRoutes()
	s.mux.Handle("/websocket", upgrade)
	s.net = s.NetListener(anyPort)
	s.doors = map[door]*cluster.Listener{
		plainDoor: s.HTTP(anyPort, s.mux), secureDoor: s.HTTPS(anyPort, s.mux, certificate), proxiedDoor: s.HTTP(anyPort, s.mux),
		framesDoor: s.TCP(anyPort, s.frames()), sealedDoor: s.TLS(anyPort, s.frames(), certificate), relayDoor: s.TCP(anyPort, s.relay()),
	}
	s.doors[udpDoor], s.doors[forwardDoor] = s.UDP(anyPort, s.datagrams()), s.UDP(anyPort, s.forwarder())
	s.doors[secureDoor].MoveTLS()
	s.doors[sealedDoor].MoveTLS()
	s.doors[proxiedDoor].SetProxyProtocol("127.0.0.1", "::1")
	return s, nil
}

// start returns what waits for the end.
func (s *site) start(ctx context.Context) (wait func() error, err error) {
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	std := &http.Server{Handler: s.stdRoutes(), ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn)}
	go func() { _ = std.Serve(s.net) }() // it ends with its listener
	return func() error {
		<-s.Draining().Done()
		std.SetKeepAlivesEnabled(false)
		err := s.Wait()
		_ = std.Shutdown(context.Background()) // which waits for its handlers; the listener is closed already
		if errors.Is(err, cluster.ErrDrainTimeout) {
			time.Sleep(time.Minute) // the stop has given up on a stalled loop, which must still clean up
		}
		s.require(s.open.Load() == 0, "%d handlers or connections never ended", s.open.Load())
		s.require(s.sem.Stats() == semaphore.Stats{Limit: permits}, "the semaphore was left at %+v", s.sem.Stats())
		return err
	}, nil
}

func (s *site) addresses() map[door]string {
	all := map[door]string{netDoor: s.net.Addr().String()}
	for name, ln := range s.doors {
		all[name] = ln.Addr().String()
	}
	return all
}

// life checks that a connection's functions come in order, and Close once.
type life struct{ opened, busy, closed bool }

func (s *site) opened(l *life) {
	s.require(*l == life{}, "Open came in the state %+v", *l)
	l.opened = true
	s.open.Add(1)
}

func (s *site) busy(l *life) (done func()) {
	s.require(*l == life{opened: true}, "a message came in the state %+v", *l)
	l.busy = true
	return func() { l.busy = false }
}

func (s *site) closed(l *life) {
	s.require(!l.busy && !l.closed, "Close came in the state %+v", *l)
	if l.closed = true; l.opened {
		s.open.Add(-1)
	}
}

// saved ends a connection's life in this process, as Close would.
func (s *site) saved(l *life) (server.SavedState, error) {
	s.require(*l == life{opened: true}, "Save came in the state %+v", *l)
	s.closed(l)
	return server.SavedState{}, nil
}

// The first byte of a frame or a message says what to do before it is echoed.
const (
	echoAtOnce byte = iota
	echoLater
	crashInstead
)

func (s *site) obey(command byte, sleep func(time.Duration) error) error {
	switch command {
	case echoLater:
		return sleep(3 * time.Millisecond)
	case crashInstead:
		s.crash()
	}
	return nil
}

func (s *site) frames() server.TCPService {
	return server.TCPHandler[life]{
		Framing: server.LengthPrefixed{},
		Open: func(c *server.Conn[life]) error {
			s.opened(&c.State)
			return nil
		},
		Frame: func(c *server.Conn[life], frame []byte) error {
			defer s.busy(&c.State)()
			if err := s.obey(frame[0], c.Task().Sleep); err != nil {
				return err
			}
			_, err := c.WriteFrame(frame)
			return err
		},
		Close: func(c *server.Conn[life], _ error) { s.closed(&c.State) },
		Save:  func(c *server.Conn[life]) (server.SavedState, error) { return s.saved(&c.State) },
		Restore: func(c *server.Conn[life], _ server.SavedState) error {
			s.opened(&c.State)
			return nil
		},
	}
}

func (s *site) relay() server.TCPService {
	return server.TCPHandler[life]{
		Open: func(c *server.Conn[life]) error {
			s.opened(&c.State)
			far, err := c.Worker().Loop().DialStream(c.Task(), s.doors[framesDoor].Addr().String())
			if err != nil {
				return err
			}
			return backpressure.Splice(c.Task(), c.Stream(), far)
		},
		Close: func(c *server.Conn[life], _ error) { s.closed(&c.State) },
	}
}

func (s *site) webSocket() websocket.Handler[life] {
	return websocket.Handler[life]{
		Compression: true,
		Open: func(c *websocket.Conn[life]) error {
			s.opened(&c.State)
			return nil
		},
		Message: func(c *websocket.Conn[life], m websocket.Message) error {
			defer s.busy(&c.State)()
			if err := s.obey(m.Data[0], c.Task().Sleep); err != nil {
				return err
			}
			_, err := c.Send(m)
			return err
		},
		Close: func(c *websocket.Conn[life], _ error) { s.closed(&c.State) },
		Save:  func(c *websocket.Conn[life]) (server.SavedState, error) { return s.saved(&c.State) },
		Restore: func(c *websocket.Conn[life], _ server.SavedState) error {
			s.opened(&c.State)
			return nil
		},
	}
}
