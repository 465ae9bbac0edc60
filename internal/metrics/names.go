package metrics

import (
	"fmt"
	"path"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
)

// MostNames bounds each kind of label, since a program may make names from what clients send.
const MostNames = 256

const longestName = 200

// meters holds one T for each name. Its owner locks it.
type meters[T any] map[string]*T

func (m *meters[T]) get(name string) *T {
	if meter := (*m)[name]; meter != nil {
		return meter
	}
	// Prometheus refuses a whole scrape for one label that is not UTF-8.
	name = strings.ToValidUTF8(name[:min(len(name), longestName)], "?")
	if (*m)[name] == nil && len(*m) >= MostNames && name != NoRoute {
		name = Other
	}
	if *m == nil {
		*m = meters[T]{}
	}
	if (*m)[name] == nil {
		(*m)[strings.Clone(name)] = new(T)
	}
	return (*m)[name]
}

// sharedMeters is meters with a lock of its own.
type sharedMeters[T any] struct {
	mu     sync.Mutex
	byName meters[T]
}

func (s *sharedMeters[T]) get(name string) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName.get(name)
}

func readAll[T, R any](s *sharedMeters[T], read func(*T) R) map[string]R {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[string]R, len(s.byName))
	for name, meter := range s.byName {
		all[name] = read(meter)
	}
	return all
}

// byReason reads counters that are indexed by R, under each one's name.
func byReason[R interface {
	~uint8
	fmt.Stringer
}](counters []atomic.Int64) map[string]int64 {
	counts := make(map[string]int64, len(counters))
	for i := range counters {
		counts[R(i).String()] = counters[i].Load()
	}
	return counts
}

// NameOrCaller returns name or else, as "api/main.go:12", where the caller's own caller is.
func NameOrCaller(name string) string {
	name = strings.TrimSpace(name)
	if name != "" {
		return name
	}
	_, file, line, _ := runtime.Caller(2)
	return fmt.Sprintf("%s/%s:%d", path.Base(path.Dir(file)), path.Base(file), line)
}
