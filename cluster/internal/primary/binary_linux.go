package primary

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// programPath is found before the program can change its directory. It keeps
// symbolic links, since a deployment may point one at each new release.
var programPath, errProgramPath = findProgram()

func findProgram() (string, error) {
	running, err := os.Executable()
	if err != nil || len(os.Args) == 0 {
		return running, err
	}
	named, lookErr := exec.LookPath(os.Args[0])
	named, absErr := filepath.Abs(named)
	if info, statErr := os.Stat(running); cmp.Or(lookErr, absErr, statErr) != nil || !isFile(named, info) {
		return running, nil //nolint:nilerr // a program can be started under any name
	}
	return named, nil
}

func isFile(path string, file os.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, file)
}

// generation is the binary that was on disk at one moment. It is held open, so that
// a worker that crashes is not replaced by a release that nobody has reloaded to.
type generation struct {
	number  int
	release int64 // like number, but it grows for the life of the process, as the shared memory needs
	file    *os.File
	info    os.FileInfo
	ports   []*port // that its workers listen on
}

var releases atomic.Int64

func newGeneration(number int) (g *generation, err error) {
	g = &generation{number: number, release: releases.Add(1)}
	if err = errProgramPath; err == nil {
		g.file, err = os.OpenFile(programPath, unix.O_PATH, 0)
	}
	if err == nil {
		g.info, err = g.file.Stat()
	}
	if err != nil {
		g.file.Close()
		return nil, fmt.Errorf("find the program's binary: %w", err)
	}
	return g, nil
}

// path is the one on disk if that file is unchanged, so that ps shows the right name.
func (g *generation) path() string {
	if isFile(programPath, g.info) {
		return programPath
	}
	self, _ := os.Readlink("/proc/self") // failing that, the start says that there is no such file
	return fmt.Sprintf("/proc/%s/fd/%d", self, g.file.Fd())
}
