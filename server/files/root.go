package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// root is where the files are. Its method blocks, and is safe from any goroutine.
type root interface {
	// open opens a regular file. For anything else, or a link that leaves the root, its error matches [fs.ErrNotExist].
	open(name string) (fs.File, fs.FileInfo, error)
}

var (
	errIsFolder = fmt.Errorf("%w: it is a folder", fs.ErrNotExist)
	errSpecial  = fmt.Errorf("%w: it is not a regular file", fs.ErrNotExist)
	errBadLink  = fmt.Errorf("%w: a link leaves the root, or leads in a circle", fs.ErrNotExist)
)

// dirRoot is a folder's absolute path. It is opened anew each time, so it can be replaced, or be a link that changes.
type dirRoot string

func (d dirRoot) check() error {
	confined, err := os.OpenRoot(string(d))
	if err != nil {
		return err
	}
	return confined.Close()
}

func (d dirRoot) open(name string) (fs.File, fs.FileInfo, error) {
	confined, err := os.OpenRoot(string(d))
	if err != nil {
		return nil, nil, normalize(err)
	}
	defer confined.Close()
	info, err := confined.Stat(name)
	if isRefusal(err) {
		name, err = d.resolve(name)
		if err == nil {
			info, err = confined.Stat(name)
		}
	}
	if isRefusal(err) {
		return nil, nil, errBadLink
	}
	return openRegular(info, err, func() (fs.File, error) {
		return confined.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a pipe since
	})
}

// isRefusal reports whether err is os.Root's own, which has no exported name, or its limit of 8 links.
func isRefusal(err error) bool {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	return err != nil && (!fromSystem || errno == syscall.ELOOP)
}

// resolve follows the links that os.Root will not, such as absolute ones. That still decides whether the result is inside.
func (d dirRoot) resolve(name string) (string, error) {
	base, err := filepath.EvalSymlinks(string(d))
	if err != nil {
		return "", err
	}
	target, err := filepath.EvalSymlinks(filepath.Join(base, name))
	if err != nil {
		return "", errBadLink // the cause would tell of files outside
	}
	return filepath.Rel(base, target)
}

type fsRoot struct{ fs fs.FS }

func (f fsRoot) open(name string) (fs.File, fs.FileInfo, error) {
	name, err := f.resolve(name)
	if err != nil {
		return nil, nil, normalize(err)
	}
	info, err := fs.Stat(f.fs, name)
	return openRegular(info, err, func() (fs.File, error) { return f.fs.Open(name) })
}

// mostLinks is as many as Linux follows.
const mostLinks = 40

// resolve follows links itself, since [os.DirFS] would follow them out of its folder.
func (f fsRoot) resolve(name string) (string, error) {
	links, ok := f.fs.(fs.ReadLinkFS)
	if !ok {
		return name, nil
	}
	resolved, followed := ".", 0
	for rest := name; rest != ""; {
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, segment)
		if next == ".." {
			return "", errBadLink
		}
		info, err := links.Lstat(next)
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		target, err := links.ReadLink(next)
		if err != nil {
			return "", err
		}
		followed++
		target = filepath.ToSlash(target)
		if followed > mostLinks || path.IsAbs(target) || filepath.IsAbs(target) {
			return "", errBadLink
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}

// openRegular is given the result of a Stat, because opening a pipe or a device can block or have effects.
func openRegular(info fs.FileInfo, err error, open func() (fs.File, error)) (fs.File, fs.FileInfo, error) {
	if err := checkRegular(info, err); err != nil {
		return nil, nil, err
	}
	file, err := open()
	if err != nil {
		return nil, nil, normalize(err)
	}
	info, err = file.Stat()
	if err := checkRegular(info, err); err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func checkRegular(info fs.FileInfo, err error) error {
	switch {
	case err != nil:
		return normalize(err)
	case info.IsDir():
		return errIsFolder
	case !info.Mode().IsRegular():
		return errSpecial
	}
	return nil
}

// normalize makes each way of saying that no file has this name match [fs.ErrNotExist].
func normalize(err error) error {
	for _, absent := range []error{syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.EILSEQ, fs.ErrInvalid} {
		if errors.Is(err, absent) {
			return fmt.Errorf("%w: %w", fs.ErrNotExist, err)
		}
	}
	return err
}
