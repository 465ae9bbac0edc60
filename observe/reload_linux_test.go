package observe_test

import (
	"fmt"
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
