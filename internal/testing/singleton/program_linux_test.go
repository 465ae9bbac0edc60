package singleton

// The program that the tests run. Its job publishes rising numbers, and keeps its place in a file.

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/redis"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// dirVariable makes the test binary the program, and names its folder.
const dirVariable = "SINGLETON_TEST_DIR"

// Files in that folder change what the program does.
const (
	brokenFile   = "broken"   // worker 1 fails to start, once the others are ready
	hastyFile    = "hasty"    // the timeouts are short
	hangFile     = "hang"     // the job removes it, and blocks its loop
	stubbornFile = "stubborn" // the job never returns
	onceFile     = "once"     // the job returns at once
	redisFile    = "redis"    // has the URL of the topics' broker
	burstFile    = "burst"    // the job publishes a burst as it ends
)

const burst = 2000

func TestMain(m *testing.M) {
	if os.Getenv(dirVariable) == "" {
		os.Exit(m.Run())
	}
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func inFolder(name string) string { return filepath.Join(os.Getenv(dirVariable), name) }

func exists(name string) bool {
	_, err := os.Stat(inFolder(name))
	return err == nil
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var shared *redis.Client
	if url, err := os.ReadFile(inFolder(redisFile)); err == nil {
		if shared, err = redis.New(redis.Config{URL: string(url), Timeout: rig.Patience}); err != nil {
			return err
		}
		defer shared.Close()
	}
	topics, err := server.NewTopics(server.TopicsConfig{Broker: shared.Topics()})
	if err != nil {
		return err
	}
	cfg := server.Config{Workers: 2, DrainTimeout: rig.Patience, Supervision: cluster.Supervision{HangTimeout: rig.Patience}}
	if exists(hastyFile) {
		cfg.DrainTimeout, cfg.Supervision.HangTimeout = 100*time.Millisecond, 2*time.Second
	}
	cfg.OnStart = func(t *scheduler.Task, w *cluster.Worker) error {
		if exists(brokenFile) && w.ID() == 1 {
			return errors.Join(t.Sleep(300*time.Millisecond), errors.New("broken"))
		}
		return nil
	}
	srv := server.New(cfg)
	srv.Singleton("feed", func(t *scheduler.Task, w *cluster.Worker) error { return feed(t, w, topics) })
	ln := srv.TCP("127.0.0.1:0", server.TCPHandler[struct{}]{
		Framing: server.Lines{},
		Save:    func(*server.Conn[struct{}]) (server.SavedState, error) { return server.SavedState{}, nil },
		Restore: func(*server.Conn[struct{}], server.SavedState) error { return nil },
		Frame: func(c *server.Conn[struct{}], _ []byte) error {
			return c.Subscribe(topics, "news")
		},
	})
	if err := srv.Start(ctx); err != nil {
		return err
	}
	if srv.Role() == cluster.Primary {
		log.Println("listening on", ln.Addr())
		go obey(ctx, srv)
	}
	return srv.Wait()
}

// obey reads the size to scale to, or 0 for a reload, from standard input.
func obey(ctx context.Context, srv *server.Server) {
	for size := 0; ; {
		if _, err := fmt.Scanln(&size); err != nil {
			return
		}
		if size == 0 {
			log.Println("result:", srv.Reload(ctx))
		} else {
			log.Println("result:", srv.Scale(ctx, size))
		}
	}
}

func feed(t *scheduler.Task, w *cluster.Worker, topics *server.Topics) error {
	// The kernel's lock is an independent witness that no other run is under way.
	place, err := os.OpenFile(inFolder("place"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer place.Close()
	if err := syscall.Flock(int(place.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		log.Println("OVERLAP:", err)
	}
	next := 0
	_, _ = fmt.Fscan(place, &next) // it is empty at first
	once, stubborn := exists(onceFile), exists(stubbornFile)
	log.Println("job started in", w.ID(), os.Getpid())
	if once {
		return nil
	}
	publish := func(count int) error {
		for range count {
			if err := topics.Publish("news", []byte(strconv.Itoa(next))); err != nil {
				return err
			}
			next++
		}
		_, err := place.WriteAt(fmt.Appendln(nil, next), 0)
		return err
	}
	for err = publish(1); err == nil && t.Sleep(20*time.Millisecond) == nil; err = publish(1) {
		if os.Remove(inFolder(hangFile)) == nil {
			time.Sleep(time.Hour)
		}
	}
	if stubborn {
		return t.With(context.WithoutCancel(t.Context()), func() error { return t.Sleep(time.Hour) })
	}
	if err == nil && exists(burstFile) {
		err = publish(burst)
	}
	return err
}
