// Package replace writes a file that changes only once all of its new content is there. Its calls block.
//
// The content goes to a temporary file, which is then renamed over the target. Where that is
// impossible, or would lose the target's other names, owner or attributes, it is copied into the target.
package replace

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// ErrSpecial means that a path is a device, a pipe, an open descriptor or the like, which has no content to replace.
var ErrSpecial = errors.New("it is no regular file")

// File is the future content of a path. Its errors name that path, and not the temporary file.
type File struct {
	path    string // as the caller gave it
	target  string // with links followed
	existed bool
	temp    *os.File

	mu     sync.Mutex
	rename func() error // closes temp; nil if temp must be copied
	named  bool         // temp is still to be removed
	ended  bool
}

// Create begins to replace the file that [os.Create] would open, and fails where that would.
func Create(path string) (*File, error) {
	f := &File{path: path, named: true}
	if err := f.create(); err != nil {
		return nil, f.describe("open", err)
	}
	return f, nil
}

func (f *File) create() error {
	info, err := os.Stat(f.path)
	f.existed = err == nil
	switch {
	case f.existed && !info.Mode().IsRegular():
		return ErrSpecial
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if f.target, err = resolve(f.path); err != nil {
		return err
	}
	if !f.existed {
		f.temp, f.rename, err = createBeside(f.target, 0o666)
		return err
	}
	// A rename would replace a read-only file too.
	old, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer old.Close()
	f.temp, f.rename, err = createBeside(f.target, 0o600)
	if err != nil {
		f.temp, err = os.CreateTemp("", "rota")
	}
	if err == nil && (f.rename == nil || !inherit(f.temp, old, info)) {
		f.Unlink()
	}
	return err
}

// createTemp is createBeside for any system and any length of name.
func createTemp(target string, perm fs.FileMode) (temp *os.File, rename func() error, err error) {
	temp, err = os.OpenFile(filepath.Join(filepath.Dir(target), "."+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, nil, err
	}
	return temp, func() error {
		if err := cmp.Or(temp.Sync(), temp.Close()); err != nil {
			return err
		}
		return os.Rename(temp.Name(), target)
	}, nil
}

// Write implements [io.Writer].
func (f *File) Write(p []byte) (int, error) {
	n, err := f.temp.Write(p)
	return n, f.describe("write", err)
}

// Unlink removes the temporary file's name, so that nothing is left if f is forgotten. f can
// still be written and committed, at the cost of a copy. It may be called during another call.
func (f *File) Unlink() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rename = nil
	f.removeName()
}

func (f *File) removeName() {
	if f.named && os.Remove(f.temp.Name()) == nil {
		f.named = false
	}
}

// Discard leaves the target as it was. After Commit it does nothing.
func (f *File) Discard() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.release()
}

func (f *File) release() {
	f.ended = true
	f.temp.Close() // a rename has closed it already
	f.removeName()
}

// Commit gives the target the new content, and waits until that is on the disk.
func (f *File) Commit() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		return f.describe("close", fs.ErrClosed)
	}
	defer f.release()
	if f.rename == nil {
		return f.describe("close", f.commitCopy())
	}
	return f.describe("close", f.commitRename())
}

func (f *File) commitRename() error {
	err := f.rename()
	if _, refused := errors.AsType[*os.LinkError](err); !refused || !f.existed {
		f.named = err != nil
		return err
	}
	// The target may be a mount point, as a container's single files are.
	content, err := os.Open(f.temp.Name())
	if err != nil {
		return err
	}
	defer content.Close()
	return overwrite(f.target, content)
}

// commitCopy asks afresh how the target can be replaced, as Unlink may be the only reason for a copy.
func (f *File) commitCopy() error {
	next, err := Create(f.target)
	if err != nil {
		return err
	}
	defer next.Discard()
	if next.rename == nil {
		return overwrite(f.target, f.temp)
	}
	if _, err := f.temp.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if _, err := io.Copy(next.temp, f.temp); err != nil {
		return err
	}
	return next.Commit()
}

func (f *File) describe(op string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	} else if inner, ok := errors.AsType[*os.LinkError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: op, Path: f.path, Err: err}
}
