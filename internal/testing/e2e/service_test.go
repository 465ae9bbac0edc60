package e2e

// This file is the service that the test binary plays for the soak, in the mode that ROTA_MODE says.

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

const certFile, keyFile = "cert.pem", "key.pem"

// sample is what a process holds.
type sample struct{ Heap, Descriptors, Goroutines int }

func takeSample(*scheduler.Task, bool) (sample, error) {
	heap := rig.LiveHeap()
	descriptors, err := os.ReadDir("/proc/self/fd")
	return sample{heap, len(descriptors), runtime.NumGoroutine()}, err
}

// alarms passes on only the lines that matter, as a long soak makes very many others.
type alarms struct{}

func (alarms) Write(line []byte) (int, error) {
	if isAlarming(string(line)) {
		return os.Stderr.Write(line)
	}
	return len(line), nil
}

func serve() error {
	folder, log := os.Getenv(programVariable), slog.New(slog.NewTextHandler(alarms{}, nil))
	certificate, err := server.TLSFromFiles(log, server.KeyPair{CertFile: filepath.Join(folder, certFile), KeyFile: filepath.Join(folder, keyFile)})
	if err != nil {
		return err
	}
	s, err := newSite(server.Config{Workers: 2, Logger: log, NeverShed: []string{"/sample"}}, certificate)
	if err != nil {
		return err
	}
	// The primary is sampled, since it alone lasts through the reloads. In worker mode that is the whole service.
	samples, err := server.NewChannel(s.Server, cluster.ChannelConfig[bool, sample]{Name: "sample", OnPrimary: takeSample})
	if err != nil {
		return err
	}
	s.mux.Handle("/sample", func(w *server.Response, r *server.Request) error {
		taken, err := samples.Request(r.Task(), cluster.ToPrimary, true)
		if err != nil {
			return err
		}
		return w.JSON(http.StatusOK, taken)
	})
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	wait, err := s.start(ctx)
	if err != nil {
		return err
	}
	if s.Role() != cluster.WorkerProcess {
		addresses, _ := json.Marshal(s.addresses()) // strings always encode
		fmt.Fprintf(os.Stderr, "serving %s\n", addresses)
	}
	return wait()
}
