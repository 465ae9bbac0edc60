package escapes

import (
	"bytes"
	"context"
	"log"
	"net/netip"
	"slices"
	"sync"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/pool/goroutine"

	"github.com/rota/rota/cmd/rota/internal/vet/testdata/store"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

type job struct {
	id   string
	data []byte
}

var (
	lastRequest *server.Request
	history     [][]byte
	jobs        = make(chan job, 8)
	seen        sync.Map
)

type app struct {
	task    *scheduler.Task
	cache   *store.Cache
	streams map[*server.EventStream]bool
}

func (a *app) handles(w *server.Response, r *server.Request) error {
	lastRequest = r                                           // want "the request escapes into the global lastRequest"
	a.task = r.Task()                                         // want "the task escapes into a.task"
	r.Task().Loop().SetTimeout(1, func() { w.Text(200, "") }) // want "the response escapes into a later callback"
	store.Background(func() { log.Print(r.Path()) })          // want "the request escapes into a goroutine through store.Background"
	body, err := r.BorrowBody()
	a.cache.Put("key", body) // want "borrowed bytes escape into a.cache through store.Cache.Put.*bytes.Clone"
	jobs <- job{data: body}  // want "borrowed bytes escape into a channel"
	seen.Store("key", body)  // want "the global seen"
	return err
}

func (a *app) copies(_ *server.Response, r *server.Request) error {
	body, _ := r.BorrowBody()
	a.cache.PutCopy("key", body)
	a.cache.Put("key", append(body[:0:0], body...))
	jobs <- job{string(body), bytes.Clone(body)}
	local := job{id: r.Path(), data: body}
	go func() { log.Print(local.id) }()
	owned, _ := r.ReadBody()
	ctx, worker := r.Context(), r.Worker()
	go log.Print(owned, ctx, worker, len(body), body[0])
	r.Task().Offload(func(context.Context) error { log.Print(body, r.Path()); return nil })
	body = bytes.Clone(body)
	history = append(history, body)
	return nil
}

func waitsForGoroutines(_ *server.Response, r *server.Request) error {
	var wg sync.WaitGroup
	wg.Go(func() { log.Print(r.Path()) })
	return r.Task().Offload(func(context.Context) error { wg.Wait(); return nil })
}

func awaitsItsTask(_ *server.Response, r *server.Request) error {
	path := scheduler.Go(r.Context(), r.Task().Loop(), func(*scheduler.Task) (string, error) { return r.Path(), nil })
	_, err := path.Await(r.Task())
	return err
}

func (a *app) registersForAWhile(w *server.Response, _ *server.Request) error {
	stream, _ := w.Events()
	a.streams[stream] = true
	defer delete(a.streams, stream)
	return stream.Wait()
}

func (a *app) registersForEver(w *server.Response, _ *server.Request) error {
	stream, err := w.Events()
	a.streams[stream] = true // want "the event stream escapes into a.streams"
	return err
}

type session struct{ name, buffer []byte }

func firstWord(line []byte) []byte {
	word, _, _ := bytes.Cut(line, []byte(" "))
	return word
}

var tcp = server.TCPHandler[session]{Frame: func(c *server.Conn[session], frame []byte) error {
	c.State.name = firstWord(frame[1:]) // want "borrowed bytes escape into c.State.name"
	state := &c.State
	state.name = frame               // want "escape into state.name"
	history = append(history, frame) // want "the global history"
	c.State.buffer = append(c.State.buffer, frame...)
	c.PostWrite(frame, nil)
	go c.Write(nil)
	return nil
}}

var imported = server.TCPHandler[int]{Frame: store.Frame} // want "the global last through store.Frame"

var ws = websocket.Handler[session]{Message: func(c *websocket.Conn[session], m websocket.Message) error {
	c.State.name = m.Data // want "borrowed bytes"
	go c.Send(m)          // want "borrowed bytes escape into a goroutine"
	m.Data = bytes.Clone(m.Data)
	go c.Send(m)
	return nil
}}

func datagrams(c *reactor.UDPConn) {
	var last []byte
	c.OnDatagram(func(data []byte, _ netip.AddrPort, _ error) {
		last = data // want "borrowed bytes escape into last"
	})
	_ = server.UDPHandler{Datagram: func(p server.UDPPeer, data []byte) error {
		go p.Write(last)
		go p.Write(data) // want "borrowed bytes"
		return nil
	}}
}

type engine struct{ gnet.BuiltinEventEngine }

func (*engine) OnTraffic(c gnet.Conn) gnet.Action {
	data, _ := c.Next(-1)
	go log.Print(data)                                                                  // want "borrowed bytes"
	goroutine.DefaultWorkerPool.Submit(func() { store.Nap(); c.AsyncWrite(data, nil) }) // want "borrowed bytes escape into a goroutine"
	return gnet.None
}

var listed []*server.EventStream

func listsForAWhile(w *server.Response, _ *server.Request) error {
	stream, _ := w.Events()
	listed = append(listed, stream)
	defer func() { listed = slices.DeleteFunc(listed, func(s *server.EventStream) bool { return s == stream }) }()
	return stream.Wait()
}

var key [16]byte

func hasACallInAType(_ *server.Response, r *server.Request) error {
	lastRequest = r // want "the global lastRequest"
	func([len(key)]byte) {}(key)
	return nil
}

type pair struct{ first, second []byte }

var (
	lastJob  job
	lastPair pair
)

func replacesFields(_ *server.Response, r *server.Request) error {
	body, err := r.BorrowBody()
	j := job{data: body}
	j.data = bytes.Clone(j.data)
	lastJob = j
	p := pair{body, body}
	p.first = bytes.Clone(p.first)
	lastPair = p // want "into the global lastPair"
	return err
}
