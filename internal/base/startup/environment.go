package startup

import "syscall"

// Environment is read-only.
var Environment = syscall.Environ()
