// Package reaper does the duty of a process that is PID 1: it reaps those whose parents have died.
package reaper
