//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "compare: runs only on Linux: it needs epoll, CPU affinity and /proc")
	os.Exit(1)
}
