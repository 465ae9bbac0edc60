package primary

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/startup"
	"github.com/rota/rota/internal/ipc/workerlink"
)

// generation is the binary and the working folder that were on disk at one moment. They are held
// open, so that a worker that crashes is not replaced by a release that nobody has reloaded to.
type generation struct {
	number  int
	release int64 // like number, but it grows for the life of the process, as the shared memory needs
	binary  *heldFile
	folder  *heldFile // nil if its workers stay in the primary's
	ports   []*port   // that its workers listen on

	limits    workerlink.Limits
	described *workerlink.Release // by its workers, at a reload
}

var releases atomic.Int64

// newGeneration keeps limits until its workers name their own.
func newGeneration(number int, limits workerlink.Limits) (g *generation, err error) {
	from := serviceOrigin()
	if err := from.check(); err != nil {
		return nil, err
	}
	g = &generation{number: number, release: releases.Add(1), limits: limits}
	g.binary, err = hold(from.program)
	if err := cmp.Or(errProgramPath, err); err != nil {
		return nil, fmt.Errorf("find the program's binary: %w", err)
	}
	err = unix.Access(from.folder, unix.X_OK)
	if err == nil {
		g.folder, err = hold(from.folder)
	}
	// Without a link, it may be just where somebody happened to start the service, since deleted or closed to this user.
	if err != nil && from.folder != startup.Folder {
		g.close()
		return nil, fmt.Errorf("enter the working folder %s: %w", from.folder, err)
	}
	return g, nil
}

func (g *generation) close() {
	g.binary.Close()
	if g.folder != nil {
		g.folder.Close()
	}
}

// heldFile is a file or folder that stays usable after it has been replaced or deleted.
type heldFile struct {
	*os.File
	info            os.FileInfo
	named, resolved string // its paths when it was opened, with and without links
}

func hold(path string) (*heldFile, error) {
	file, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, err
	}
	resolved, _ := filepath.EvalSymlinks(path) // path checks it before each use
	return &heldFile{file, info, path, resolved}, nil
}

// path returns one that still leads to the file, or "".
func (f *heldFile) path() string {
	for _, path := range []string{f.named, f.resolved} {
		if isFile(path, f.info) {
			return path
		}
	}
	return ""
}

// descriptorPath is for the child to resolve. It may not look into the /proc folder of a primary that has capabilities.
func descriptorPath(fd uintptr) string { return fmt.Sprint("/proc/self/fd/", fd) }
