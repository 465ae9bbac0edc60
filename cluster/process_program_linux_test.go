package cluster

// This file is the program that the process tests run, as a primary and as its workers.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const scenarioVariable = "ROTA_TEST_SCENARIO"

// editsFile holds changes to the scenario, which each process reads as it starts. It stands for a new release.
const editsFile = "edits"

// scenario is the program's settings. Its mode is ROTA_MODE's.
type scenario struct {
	Dir, Address, Driver string
	Policy               Policy

	MaxDraining                             int
	Workers, MaxConnections, MaxRestarts    int
	MaxMemory                               int64
	DrainDelay, DrainTimeout                time.Duration
	StartTimeout, HangTimeout, QueueTimeout time.Duration

	TicketKeyPeriod time.Duration

	LogEvents        bool // instead of OnEvent
	SecondServer     bool
	SideServer       bool // in worker mode, and started first
	StuckEvents      bool
	Meddle           bool // main changes all that a process passes on to its children
	WorkersFromProcs bool
	Channel          string // "", or the type of message that the primary takes
}

// A fault is read from a file by each worker as it starts.
const (
	crashAtOnce     = "crash at once"
	crashWhenAsked  = "crash at the first request"
	failOnStart     = "fail in OnStart"
	waitBeforeStart = "wait before Start" // until the fault is changed
	waitInOnStart   = "wait in OnStart"   // likewise
	futureProtocol  = "speak a future protocol"
	redirectStderr  = "redirect standard error"
)

// identity is a worker's answer to every request.
type identity struct {
	ID, PID, Size, Procs        int
	Role, Release, NotifySocket string
}

func init() { programs["scenario"] = playScenario }

func say(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func playScenario() error {
	var s scenario
	if err := json.Unmarshal([]byte(os.Getenv(scenarioVariable)), &s); err != nil {
		return err
	}
	if edits, err := os.ReadFile(filepath.Join(s.Dir, editsFile)); err == nil {
		if err := json.Unmarshal(edits, &s); err != nil {
			return err
		}
	}
	atStart = lookAround()
	if s.Meddle {
		if err := meddle(); err != nil {
			return err
		}
	}
	if s.WorkersFromProcs {
		s.Workers = runtime.GOMAXPROCS(0)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if err := actAsInit(); err != nil {
		return err
	}
	fault := s.fault()
	c := New(s.config(fault))
	ln := c.Listen(s.Address, func(w *Worker, _ *reactor.Conn) reactor.Handler { return s.handler(w, fault) })
	if err := s.addChannel(c); err != nil {
		return err
	}
	if c.Role() == WorkerProcess {
		s.misbehave(ctx, fault)
	}
	if s.TicketKeyPeriod > 0 {
		ticketKeyPeriod = s.TicketKeyPeriod
		ln.useKeys = func(keys [][32]byte) {
			say("%d has %d keys: %x, then %x", os.Getpid(), len(keys), keys[0], keys[min(1, len(keys)-1)])
		}
	}
	if s.SideServer {
		if err := New(Config{Mode: WorkerMode, Workers: 1}).Start(ctx); err != nil {
			return err
		}
	}
	context.AfterFunc(c.Draining(), func() { say("%v %d drains", c.Role(), os.Getpid()) })
	if err := c.Start(ctx); err != nil {
		return err
	}
	if s.SecondServer {
		say("second server in the %v: %v", c.Role(), New(Config{Workers: 1}).Start(ctx))
	}
	if c.Role() != WorkerProcess {
		go reportHealth(c)
		say("%v listens on %s %s", c.Role(), ln.Addr().Network(), ln.Addr())
	}
	return c.Wait()
}

func (s scenario) config(fault string) Config {
	cfg := Config{
		Workers: s.Workers, Policy: s.Policy, MaxConnections: s.MaxConnections, DrainDelay: s.DrainDelay, DrainTimeout: s.DrainTimeout,
		Loop: reactor.Config{Driver: reactor.Driver(s.Driver)},
		Supervision: Supervision{
			StartTimeout: s.StartTimeout, HangTimeout: s.HangTimeout, QueueTimeout: s.QueueTimeout,
			MaxMemory: s.MaxMemory, MaxRestarts: s.MaxRestarts, MaxDraining: s.MaxDraining, RestartWindow: time.Hour,
		},
		OnStart: func(t *scheduler.Task, w *Worker) error {
			if fault == failOnStart && w.ID() == 0 {
				return errBoom
			} else if fault == waitInOnStart {
				s.waitOut(t.Context(), fault)
			}
			return nil
		},
		OnStop: func(*scheduler.Task, *Worker) error {
			say("OnStop in %d.", os.Getpid())
			return nil
		},
	}
	if !s.LogEvents {
		cfg.Supervision.OnEvent = func(e Event) { say("event: %s, worker %d, pid %d: %v", e.Kind, e.Worker, e.PID, e.Err) }
	}
	if s.StuckEvents {
		cfg.Supervision.OnEvent = func(Event) { select {} }
	}
	return cfg
}

func (s scenario) fault() string {
	text, _ := os.ReadFile(filepath.Join(s.Dir, "fault")) // usually there is none
	return string(text)
}

func (s scenario) waitOut(ctx context.Context, fault string) {
	for say("%d is waiting", os.Getpid()); s.fault() == fault && ctx.Err() == nil; {
		time.Sleep(5 * time.Millisecond)
	}
}

func (s scenario) misbehave(ctx context.Context, fault string) {
	switch fault {
	case crashAtOnce:
		say("there is no database")
		os.Exit(3)
	case waitBeforeStart:
		s.waitOut(ctx, fault)
	case redirectStderr:
		fd, _ := syscall.Creat(filepath.Join(s.Dir, "stderr"), 0o600) // the test notices a failure
		_ = syscall.Dup3(fd, syscall.Stderr, 0)
	case futureProtocol:
		toPrimary, _ := workerlink.ToPrimary()
		toPrimary.Send(workerlink.Message{Hello: &workerlink.Hello{Oldest: 98, Newest: 99}})
		<-ctx.Done()
	}
}

// reportHealth logs each change.
func reportHealth(c *Cluster) {
	for last := ""; ; time.Sleep(10 * time.Millisecond) {
		if now := fmt.Sprintf("ready: %v; live: %v", c.ready(), c.live()); now != last {
			say("%s", now)
			last = now
		}
	}
}

// handler takes one short request at a time, and so needs no buffer. Only the client closes.
func (s scenario) handler(w *Worker, fault string) reactor.Handler {
	return reactor.Funcs{Data: func(c *reactor.Conn, p []byte) {
		if fault == crashWhenAsked {
			os.Exit(4)
		}
		verb, argument, _ := strings.Cut(string(p), " ")
		n, _ := strconv.Atoi(argument)
		switch verb {
		case "spin":
			s.spin()
		case "surroundings":
			_, _ = c.Write(describeSurroundings()) // the client notices a loss
			return
		case "hoard":
			go hoard(n)
		case "limit":
			w.cluster.listeners[0].SetMaxConnections(n)
		case "descriptors":
			leaveDescriptors(n)
		}
		reply, _ := json.Marshal(identity{
			w.ID(), os.Getpid(), w.cluster.WorkerCount(), runtime.GOMAXPROCS(0), w.cluster.Role().String(), os.Getenv("RELEASE"), os.Getenv("NOTIFY_SOCKET"),
		})
		_, _ = c.Write(reply) // the client notices a loss
	}}
}

func (s scenario) spin() {
	for say("%d spins", os.Getpid()); ; runtime.Gosched() {
		if syscall.Access(filepath.Join(s.Dir, "enough"), 0) == nil {
			return
		}
	}
}

// hoard avoids the heap, where the race detector would multiply the cost.
func hoard(size int) {
	if _, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE); err != nil {
		panic(err)
	}
}

// leaveDescriptors sets the limit so that n more can be opened, and any that another thread holds just now.
func leaveDescriptors(n int) {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	for limit.Cur = 3; n > 0; limit.Cur++ {
		if syscall.Fstat(int(limit.Cur), new(syscall.Stat_t)) != nil {
			n--
		}
	}
	if err := errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)); err != nil {
		panic(err)
	}
}
