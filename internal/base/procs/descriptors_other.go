//go:build !unix

package procs

// DescriptorLimit stands in for a limit that the system does not have.
func DescriptorLimit() int { return 1 << 16 }
