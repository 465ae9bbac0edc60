package logqueue

import (
	"os"
	"syscall"

	"github.com/rota/rota/internal/base/signals"
)

var brokenPipes = make(chan os.Signal, 1) // never read

// CatchBrokenPipe makes a write to a broken standard output or error fail, where Go would end the process.
func CatchBrokenPipe() { signals.Catch(brokenPipes, syscall.SIGPIPE) }
