package replace

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks is more than any system follows.
const maxLinks = 255

// resolve follows symbolic links to the name that path would be created under, which need not exist.
func resolve(path string) (string, error) {
	for range maxLinks {
		// Nothing is cleaned before its links are followed: "link/.." is not ".".
		folder, name := filepath.Split(path)
		if name == "" {
			return "", ErrSpecial
		}
		folder, err := filepath.EvalSymlinks(cmp.Or(folder, "."))
		if err != nil {
			return "", err
		}
		if isKernels(folder) {
			return "", ErrSpecial
		}
		path = filepath.Join(folder, name)
		next, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // it is no link
		}
		if !filepath.IsAbs(next) {
			next = folder + string(filepath.Separator) + next
		}
		path = next
	}
	return "", syscall.ELOOP
}

// isKernels reports whether folder has settings, or open descriptors such as the one that /dev/stdout leads to.
func isKernels(folder string) bool {
	return folder == "/dev/fd" || strings.HasPrefix(folder+"/", "/proc/") || strings.HasPrefix(folder, "/sys/")
}
