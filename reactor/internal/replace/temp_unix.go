//go:build linux || darwin

package replace

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// createBeside returns a temporary file in target's folder, and what closes it and renames it to target.
func createBeside(target string, perm fs.FileMode) (temp *os.File, rename func() error, err error) {
	pending, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithPermissions(perm))
	switch {
	case errors.Is(err, syscall.ENAMETOOLONG): // renameio adds to the target's name
		return createTemp(target, perm)
	case err != nil:
		return nil, nil, err
	}
	return pending.File, pending.CloseAtomicallyReplace, nil
}

// inherit gives temp the owner and mode of old, and reports whether a rename would then change only the content.
func inherit(temp, old *os.File, info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink == 1 &&
		maps.Equal(attributes(temp), attributes(old)) &&
		temp.Chown(int(stat.Uid), int(stat.Gid)) == nil &&
		temp.Chmod(info.Mode().Perm()) == nil
}

// attributes returns f's extended attributes, which on Linux hold its access control list.
func attributes(f *os.File) map[string]string {
	fd, all := int(f.Fd()), map[string]string{}
	names := fetch(func(p []byte) (int, error) { return unix.Flistxattr(fd, p) })
	for name := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == 0 }) {
		all[name] = fetch(func(p []byte) (int, error) { return unix.Fgetxattr(fd, name, p) })
	}
	return all
}

// fetch asks get for the size, and then for the bytes. A failure gives "".
func fetch(get func([]byte) (int, error)) string {
	n, _ := get(nil)
	if n <= 0 {
		return ""
	}
	p := make([]byte, n)
	n, _ = get(p)
	return string(p[:max(n, 0)])
}
