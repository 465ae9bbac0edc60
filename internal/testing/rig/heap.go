package rig

import "runtime"

// LiveHeap returns the bytes of the heap that are in use.
func LiveHeap() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int(memory.HeapAlloc)
}
