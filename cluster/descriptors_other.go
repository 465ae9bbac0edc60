//go:build !unix

package cluster

// descriptorLimit stands in for a limit that the system does not have.
func descriptorLimit() int { return 1 << 16 }
