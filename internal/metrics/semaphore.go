package metrics

import (
	"maps"
	"sync"
	"sync/atomic"
)

// Refusal is why a semaphore granted no permit.
type Refusal string

// The refusals.
const (
	QueueFull   Refusal = "queue_full"
	Timeout     Refusal = "timeout"
	Overloaded  Refusal = "overloaded" // the wait was cut short
	Abandoned   Refusal = "abandoned"
	TooManyKeys Refusal = "too_many_keys"
)

// The names of those of Rota's own semaphores that the doctor has a remedy for.
const (
	HandlerGoroutines = "rota/goroutines"
	LargeMessages     = "rota/large-messages"
)

// SemaphoreMeter is shared by the semaphores of one name. It is safe from any goroutine.
type SemaphoreMeter struct {
	Limit, InUse, Granted atomic.Int64
	Shared, Adaptive      atomic.Bool

	mu      sync.Mutex
	waiting Occupancy
	refused map[string]int64
}

var semaphores sharedMeters[SemaphoreMeter]

// SemaphoreNamed returns the meter for name.
func SemaphoreNamed(name string) *SemaphoreMeter { return semaphores.get(name) }

// Wait counts one more waiter.
func (m *SemaphoreMeter) Wait() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting.enter(Uptime())
}

// EndWait undoes Wait.
func (m *SemaphoreMeter) EndWait() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting.leave(Uptime())
}

// Refuse counts a refusal.
func (m *SemaphoreMeter) Refuse(reason Refusal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refused == nil {
		m.refused = map[string]int64{}
	}
	m.refused[string(reason)]++
}

// Semaphores returns the process's, by name.
func Semaphores() map[string]Semaphore {
	return readAll(&semaphores, func(m *SemaphoreMeter) Semaphore {
		// With every reason there from the start, a rate sees the first refusal too.
		refused := map[string]int64{string(QueueFull): 0, string(Timeout): 0, string(Overloaded): 0, string(Abandoned): 0, string(TooManyKeys): 0}
		m.mu.Lock()
		defer m.mu.Unlock()
		maps.Copy(refused, m.refused)
		return Semaphore{
			Limit: m.Limit.Load(), InUse: m.InUse.Load(), Granted: m.Granted.Load(), Waiting: m.waiting.read(Uptime()), Refused: refused,
			Shared: m.Shared.Load(), Adaptive: m.Adaptive.Load(),
		}
	})
}
