package driver

import (
	"sync"
)

var registry = struct {
	sync.Mutex
	networks map[string]Network
}{networks: map[string]Network{}}

// Register lets a test name its simulated network, in lower case, as a loop's driver, until forget is called.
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

// Lookup returns the simulated network of that name, or nil.
func Lookup(name string) Network {
	registry.Lock()
	defer registry.Unlock()
	return registry.networks[name]
}
