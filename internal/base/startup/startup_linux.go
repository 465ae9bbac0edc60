package startup

import "syscall"

// These are read-only.
var (
	Umask = readUmask()
	// Folder is the working folder, without symbolic links. It is empty if that has no path.
	Folder, _ = syscall.Getwd()
	// NamedFolder is PWD, which keeps the links. It is empty unless that named the working folder.
	NamedFolder = readPWD()
)

// readUmask has to set the mask in order to read it, which is safe while nothing else runs.
func readUmask() int {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return mask
}

func readPWD() string {
	path, _ := syscall.Getenv("PWD")
	var named, actual syscall.Stat_t
	if path == "" || path[0] != '/' || syscall.Stat(path, &named) != nil || syscall.Stat(".", &actual) != nil {
		return ""
	}
	if named.Dev != actual.Dev || named.Ino != actual.Ino {
		return ""
	}
	return path
}
