//go:build linux

package bus_test

// The program that the tests run, in either mode. Its clients send it commands, a line each.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

const (
	// dirVariable makes the test binary the program, and says where its gates are.
	dirVariable = "BUS_TEST_DIR"
	// nameVariable is the Name of its second Topics.
	nameVariable = "BUS_TEST_NAME"

	room      = 16 << 10 // of each channel: four small messages
	maxQueued = 256 << 10
)

func TestMain(m *testing.M) {
	if os.Getenv(dirVariable) == "" {
		os.Exit(m.Run())
	}
	log.SetFlags(0)
	passGate("boot")
	if err := new(program).run(); err != nil {
		log.Fatal(err)
	}
}

type channel = cluster.Channel[string, string]

type program struct {
	srv            *server.Server
	patient, hasty *channel
	topics         map[string]*server.Topics
}

func (p *program) run() error {
	p.srv = server.New(server.Config{
		Workers: 2, DrainTimeout: rig.Patience, OnStart: p.onStart, OnStop: p.onStop,
		Supervision: cluster.Supervision{HangTimeout: rig.Patience},
	})
	var errs [4]error
	p.patient, errs[0] = p.newChannel("patient", rig.Patience)
	p.hasty, errs[1] = p.newChannel("hasty", 50*time.Millisecond)
	p.topics = map[string]*server.Topics{}
	p.topics["first"], errs[2] = server.NewTopics(server.TopicsConfig{MaxQueued: maxQueued})
	p.topics["second"], errs[3] = server.NewTopics(server.TopicsConfig{Name: os.Getenv(nameVariable)})
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	workers := p.srv.TCP("127.0.0.1:0", p.commands(false))
	if err := p.srv.Start(ctx); err != nil {
		return err
	}
	if p.srv.Role() != cluster.WorkerProcess {
		// A server of its own gives the tests a foothold in the primary.
		console := server.New(server.Config{Mode: cluster.WorkerMode, Workers: 2, Supervision: cluster.Supervision{ControlSocket: "off"}})
		ln := console.TCP("127.0.0.1:0", p.commands(true))
		if err := console.Start(ctx); err != nil {
			return err
		}
		log.Println("listening on", workers.Addr(), ln.Addr())
	}
	return p.srv.Wait()
}

func (p *program) newChannel(name string, timeout time.Duration) (*channel, error) {
	return server.NewChannel(p.srv, cluster.ChannelConfig[string, string]{
		Name: name, MaxQueued: room, Timeout: timeout,
		OnWorker: func(t *scheduler.Task, w *cluster.Worker, message string) (string, error) {
			return p.handle(t, nameOf(w), message)
		},
		OnPrimary: func(t *scheduler.Task, message string) (string, error) { return p.handle(t, "primary", message) },
	})
}

func nameOf(w *cluster.Worker) string { return fmt.Sprintf("%d@%d", w.ID(), os.Getpid()) }

func (p *program) handle(t *scheduler.Task, self, message string) (string, error) {
	switch message = strings.TrimRight(message, " "); message {
	case "who":
		return self, nil
	case "size":
		return fmt.Sprint(p.srv.WorkerCount()), nil
	case "fail":
		return "", errors.New("out of stock")
	case "panic":
		panic("out of order")
	case "huge":
		return strings.Repeat("x", 1<<20), nil
	case "wait":
		return "waited", awaitGate(t, "handler")
	default:
		log.Println(self, "got", message)
		return "noted", nil
	}
}

func (p *program) onStart(t *scheduler.Task, w *cluster.Worker) error {
	_, err := p.patient.Request(t, cluster.ToPrimary, "hello from "+nameOf(w))
	return errors.Join(err, awaitGate(t, "start"))
}

// onStop does not wait for an answer, so its message must outlive the process.
func (p *program) onStop(t *scheduler.Task, w *cluster.Worker) error {
	return p.patient.Send(t, cluster.ToPrimary, "goodbye from "+nameOf(w))
}

// passGate blocks for as long as the test keeps it there. A gate that the test has not set up is open.
func passGate(name string) {
	if conn, err := net.Dial("unix", filepath.Join(os.Getenv(dirVariable), name)); err == nil {
		_, _ = io.Copy(io.Discard, conn) // any end opens it
		conn.Close()
	}
}

func awaitGate(t *scheduler.Task, name string) error {
	_, err := scheduler.Offload(t, func(context.Context) (none struct{}, _ error) {
		passGate(name)
		return none, nil
	})
	return err
}
