//go:build linux

package proc

import "fmt"

// WithFileLimit returns a command that becomes the given one, with room for so
// many descriptors. It sets the hard limit too, since Go raises the soft one.
func WithFileLimit(files int, command []string) []string {
	return append([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, files), "sh"}, command...)
}
