//go:build unix

package listen

import (
	"io/fs"
	"syscall"
)

func ownerOf(file fs.FileInfo) (user, group int) {
	stat := file.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
