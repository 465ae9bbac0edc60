package observe_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
)

func TestReloadThatWouldMoveTheEndpointFails(t *testing.T) {
	s := startService(t, cluster.ProcessMode)
	s.Must(os.WriteFile(filepath.Join(s.folder, addressFile), []byte("unix:"+filepath.Join(s.folder, "admin")), 0o600))
	_, err := controlsock.Ask[cluster.Status](s.Context(), filepath.Join(s.folder, "control"), controlsock.Request{Command: controlsock.Reload})
	if !strings.Contains(fmt.Sprint(err), "changes the admin endpoint's address") {
		t.Errorf("got %v", err)
	}
}

func TestMovesAreCountedAndOtherCountsOutlastAReload(t *testing.T) {
	s := startService(t, cluster.ProcessMode)
	moving := s.dial(getOf("/publish"))
	moving.want(http.StatusOK)
	_, _, err := download(s.http2Client(), s.url("/publish")) // its connection cannot move
	s.Must(err)
	s.order(controlsock.Reload, 0)
	moving.send(getOf("/publish")).want(http.StatusOK)
	s.await(`rota_reload_connections_total{outcome="closed"}`, 1).want(s, map[string]float64{
		`rota_reload_connections_total{outcome="moved"}`: 1, "rota_connection_move_failures_total": 0,
		`rota_topic_published_total{topics="default"}`: 3,
		"rota_http2_connections_total":                 1, "rota_http2_streams_total": 1, "rota_http2_connections": 0,
	})
	if moves := s.snapshot().Moves; moves.Moved != 1 || moves.Closed != 1 {
		t.Errorf("the snapshot has %+v", moves)
	}
}

func TestAFailedMoveIsCountedAndOutlastsItsWorker(t *testing.T) {
	s := startService(t, cluster.ProcessMode)
	addr, err := net.ResolveTCPAddr("tcp", s.process.AwaitLog(`the echo is at (\S+)\n`)[1])
	s.Must(err)
	client := s.Dial(addr)
	_, err = client.Write([]byte("x"))
	s.Must(err)
	_, err = client.Read(make([]byte, 1))
	s.Must(err)
	s.order(controlsock.Reload, 0)
	s.await("rota_connection_move_failures_total", 1)
	client.Close()
	s.order(controlsock.Reload, 0)
	s.scrape().want(s, map[string]float64{"rota_connection_move_failures_total": 1})
	if failed := s.snapshot().Totals.FailedMoves; failed != 1 {
		t.Errorf("the snapshot has %d failed moves", failed)
	}
}
