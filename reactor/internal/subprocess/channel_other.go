//go:build !unix

package subprocess

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

func (*Pipes) connectChannel(*exec.Cmd) error {
	return fmt.Errorf("a child cannot inherit a message channel on %s: %w", runtime.GOOS, errors.ErrUnsupported)
}

// TakeChannel returns nil, as no parent can have made a channel.
func TakeChannel() (fromParent, toParent *os.File) { return nil, nil }
