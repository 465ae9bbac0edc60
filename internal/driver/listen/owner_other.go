//go:build !unix

package listen

import "io/fs"

// ownerOf returns what [os.Lchown] takes for no change.
func ownerOf(fs.FileInfo) (user, group int) { return -1, -1 }
