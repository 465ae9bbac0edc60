package blocking

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/huff0"
	"github.com/panjf2000/gnet/v2"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/cmd/rota/internal/vet/testdata/store"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

type names interface {
	Name(ctx context.Context, id string) (string, error)
}

type app struct {
	users *store.Users
	names names
	sem   *semaphore.Semaphore
	rdb   redis.UniversalClient
	file  *os.File
	mu    sync.Mutex
}

func (a *app) calls(w *server.Response, r *server.Request) error {
	time.Sleep(time.Second)        // want "^time.Sleep blocks the loop: use Task.Sleep"
	a.users.Name(r.Context(), "7") // want "^store.Users.Name -> store.Users.row -> sql.DB.QueryRowContext blocks"
	a.names.Name(r.Context(), "7") // want "^store.Users.Name -> "
	store.NewRates().Refresh()     // want "^store.Rates.Refresh -> http.Client.Do blocks"
	os.ReadFile("x")               // want "os.ReadFile blocks"
	io.Copy(w, a.file)             // want "io.Copy blocks"
	a.file.Stat()                  // want "os.File.Stat blocks"
	net.LookupHost("localhost")    // want "net.LookupHost blocks"
	net.ResolveUDPAddr("", "a:1")  // want "net.ResolveUDPAddr blocks"
	net.Dial("tcp", ":1")          // want "net.Dial blocks"
	exec.Command("true").Run()     // want "exec.Cmd.Run blocks the loop: use reactor.Output"
	a.sem.AcquireBlocking(nil, 1)  // want "AcquireBlocking blocks the loop: use Acquire, which awaits"
	a.rdb.Incr(r.Context(), "n")   // want "Incr blocks"
	new(sync.WaitGroup).Wait()     // want "sync.WaitGroup.Wait blocks"
	new(errgroup.Group).Wait()     // want "errgroup.Group.Wait -> sync.WaitGroup.Wait blocks"
	defer store.Nap()              // want "store.Nap -> time.Sleep blocks"
	even(2)                        // want "blocking.even -> blocking.odd -> time.Sleep blocks"
	store.Retry(func() error {
		return os.Remove("x") // want "os.Remove blocks"
	})
	slices.SortFunc([]string{}, func(a, _ string) int {
		os.Stat(a) // want "os.Stat blocks"
		return 0
	})
	return nil
}

func even(n int) {
	if n > 0 {
		odd(n - 1)
	}
}

func odd(n int) {
	even(n - 1)
	time.Sleep(1)
}

var (
	queue = make(chan string, 100)
	slots = make(chan struct{}, 4)
)

func channels(t *scheduler.Task, in chan int) {
	<-in           // want "a channel receive blocks"
	for range in { // want "a range over a channel blocks"
	}
	select { // want "a select with no default blocks"
	case <-in:
	case <-t.Context().Done():
	}
	make(chan int) <- 1 // want "a channel send blocks"
	slots <- struct{}{} // want "a channel send blocks"
	defer func() { <-slots }()
	queue <- "room is expected"
	select {
	case <-in:
	default:
	}
}

func (a *app) fine(w *server.Response, r *server.Request) error {
	slog.Info("hello")
	fmt.Fprintln(os.Stderr, time.Now(), os.Getenv("HOME"))
	os.Stdout.WriteString("hello")
	huff0.Compress4X(nil, nil)
	a.mu.Lock()
	a.mu.Unlock()
	go store.Nap()
	time.AfterFunc(time.Second, store.Nap)
	store.Background(func() { time.Sleep(1) })
	store.Blocking(r.Task(), store.Nap)
	a.users.Load(r.Task(), "7")
	a.rdb.Pipeline().Incr(r.Context(), "only queued")
	scheduler.OffloadTo(r.Task(), nil, func(context.Context) (int, error) { store.Audit(r); return 0, nil })
	return r.Task().Sleep(time.Second)
}

func accepted(*scheduler.Task) {
	time.Sleep(1) //rota:ignore shows what a stall looks like
	time.Sleep(2) // want "time.Sleep"
	//rota:ignore this too
	time.Sleep(3)
	acceptedInCallee()
	/* want "needs a reason" */ //rota:ignore
	time.Sleep(4)               // want "time.Sleep"
}

func acceptedInCallee() {
	os.ReadFile("/proc/self/statm") //rota:ignore it is in memory
}

func (a *app) tick() { time.Sleep(1) } // want "time.Sleep"

type engine struct{ gnet.BuiltinEventEngine }

func (*engine) OnTraffic(c gnet.Conn) gnet.Action {
	c.Write(nil)
	store.Nap() // want "store.Nap"
	return gnet.None
}

func (*engine) OnTick() (time.Duration, gnet.Action) {
	store.Nap()
	return 0, gnet.None
}

func setUp(a *app, srv *server.Server, loop *scheduler.Loop) {
	store.Nap()
	mux := server.NewMux()
	mux.Handle("/", a.calls)
	mux.Use(func(next server.HandlerFunc) server.HandlerFunc {
		store.Nap()
		return func(w *server.Response, r *server.Request) error {
			store.Nap() // want "store.Nap"
			return next(w, r)
		}
	})
	mux.Mount("/std", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { store.Nap() }))
	srv.Readiness(func(context.Context) error { store.Nap(); return nil })
	loop.SetTimeout(1, a.tick)
	loop.Post(store.Nap)                                                                                                   // want "store.Nap"
	store.Every(loop, func() { store.Nap() })                                                                              // want "store.Nap"
	loop.Track(scheduler.Hooks{Init: func(scheduler.Resource) { store.Nap() }})                                            // want "store.Nap"
	srv.Singleton("job", func(*scheduler.Task, *cluster.Worker) error { store.Nap(); return nil })                         // want "store.Nap"
	_ = server.TCPHandler[int]{Close: func(*server.Conn[int], error) { store.Nap() }}                                      // want "store.Nap"
	_ = server.UDPHandler{Datagram: func(server.UDPPeer, []byte) error { store.Nap(); return nil }}                        // want "store.Nap"
	_ = websocket.Handler[int]{Open: func(*websocket.Conn[int]) error { store.Nap(); return nil }}                         // want "store.Nap"
	_ = cluster.ChannelConfig[int, int]{OnPrimary: func(*scheduler.Task, int) (int, error) { store.Nap(); return 0, nil }} // want "store.Nap"
	_ = cluster.Supervision{OnEvent: func(cluster.Event) { store.Nap() }}
	_ = server.TopicsConfig{OnLost: func(string, []byte, error) { store.Nap() }}
}

func sockets(_ *scheduler.Task, tcp *net.TCPConn, udp *net.UDPConn, unix *net.UnixConn) {
	tcp.Read(nil)        // want "Read blocks"
	tcp.Write(nil)       // want "Write blocks"
	udp.ReadFromUDP(nil) // want "ReadFromUDP blocks"
	io.ReadAll(unix)     // want "io.ReadAll blocks"
}
