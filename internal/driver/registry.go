package driver

import (
	"maps"
	"slices"
	"sync"
)

var registry = struct {
	sync.Mutex
	networks map[string]Network
}{networks: map[string]Network{}}

// Register makes n available under a lower-case name, until forget is called.
func Register(name string, n Network) (forget func()) {
	registry.Lock()
	defer registry.Unlock()
	registry.networks[name] = n
	return func() {
		registry.Lock()
		defer registry.Unlock()
		delete(registry.networks, name)
	}
}

// Lookup returns the network of that name, or nil.
func Lookup(name string) Network {
	registry.Lock()
	defer registry.Unlock()
	return registry.networks[name]
}

// Names lists the networks that this system has.
func Names() []string {
	registry.Lock()
	defer registry.Unlock()
	return slices.Sorted(maps.Keys(registry.networks))
}
