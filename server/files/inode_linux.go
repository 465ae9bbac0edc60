package files

import (
	"io/fs"
	"syscall"
)

// inodeOf returns a file's number and its time of change, which no program can set back, or zeros.
func inodeOf(info fs.FileInfo) (number uint64, changed int64) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino, stat.Ctim.Nano()
	}
	return 0, 0
}
