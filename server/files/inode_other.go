//go:build !linux

package files

import "io/fs"

func inodeOf(fs.FileInfo) (number uint64, changed int64) { return 0, 0 }
