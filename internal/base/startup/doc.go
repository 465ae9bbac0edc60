// Package startup records how this process was started, before the program can change any of it.
//
// It must import nothing but syscall. Go initialises the packages that are ready in the order of their
// paths, so this one then precedes os, and with that every package that fills the environment in its init.
package startup
