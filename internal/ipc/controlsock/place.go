package controlsock

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/setting"
)

// Variable is the environment variable that names the socket, for both sides.
const Variable = setting.ControlVariable

// folders returns where a user's services keep their sockets, the preferred one first.
// A service and a shell need not agree on whether the user has a session.
func folders() (paths []string) {
	if session := os.Getenv("XDG_RUNTIME_DIR"); session != "" {
		paths = append(paths, filepath.Join(session, "rota"))
	}
	return append(paths, filepath.Join(os.TempDir(), "rota-"+strconv.Itoa(os.Geteuid())))
}

func socketName(pid string) string { return pid + ".sock" }

// DefaultPath returns the path for this process's socket, in a folder that only its user can enter.
func DefaultPath() (path string, err error) {
	for _, folder := range folders() {
		_ = os.Mkdir(folder, 0o700) // checkFolder says if it is not there
		if err = checkFolder(folder); err == nil {
			return filepath.Join(folder, socketName(strconv.Itoa(os.Getpid()))), nil
		}
	}
	return "", err
}

// Find returns the default path of the service with that PID or, given 0, of the only one that is running.
func Find(pid int) (string, error) {
	pattern := "*"
	if pid != 0 {
		pattern = strconv.Itoa(pid)
	}
	var running, pids []string
	for _, folder := range folders() {
		if checkFolder(folder) != nil {
			continue
		}
		entries, _ := os.ReadDir(folder) // it was just checked
		for _, entry := range entries {
			path := filepath.Join(folder, entry.Name())
			if matches, _ := filepath.Match(socketName(pattern), entry.Name()); matches && answers(path) {
				running, pids = append(running, path), append(pids, strings.TrimSuffix(entry.Name(), socketName("")))
			}
		}
	}
	switch len(running) {
	case 0:
		return "", fmt.Errorf("no service in process mode has a socket %s in %s: name its socket with --control or %s",
			socketName(pattern), strings.Join(folders(), " or "), Variable)
	case 1:
		return running[0], nil
	default:
		return "", fmt.Errorf("several services are running: choose one of %s with --pid", strings.Join(pids, ", "))
	}
}

func answers(path string) bool {
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
