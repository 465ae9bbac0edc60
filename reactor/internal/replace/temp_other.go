//go:build !linux && !darwin

package replace

import (
	"io/fs"
	"os"
)

func createBeside(target string, perm fs.FileMode) (temp *os.File, rename func() error, err error) {
	return createTemp(target, perm)
}

func inherit(temp, _ *os.File, info fs.FileInfo) bool { return temp.Chmod(info.Mode().Perm()) == nil }
