package workerlink

import (
	"slices"

	"github.com/rota/rota/internal/driver"
)

// ListenerKey identifies a listener in every release of a program, whatever the order of its listeners.
type ListenerKey struct {
	driver.Address
	Repeat int // several can ask for port 0
}

// ListenerKeys returns the key of each address.
func ListenerKeys(addresses []string) []ListenerKey {
	keys := make([]ListenerKey, len(addresses))
	for i, address := range addresses {
		keys[i].Address, _ = driver.ParseListener(address) // binding reports it
		for slices.Contains(keys[:i], keys[i]) {
			keys[i].Repeat++
		}
	}
	return keys
}
