package ratelimit

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/base/shm"
)

const (
	// shortestInterval keeps the rounding to whole nanoseconds within 1%.
	shortestInterval = 50 * time.Nanosecond
	longestRefill    = 50 * 365 * 24 * time.Hour
	mostKeys         = 1 << 24
)

// Config describes a rate. A zero field takes its default.
type Config struct {
	_ setting.Growable

	// Name identifies the rate in every process and release, and labels its metrics. It has no default.
	Name string
	// Rate is the weight that is allowed in each Per, up to 20 million a second. It has no default.
	Rate int
	// Per is the period of Rate. The default is a second.
	Per time.Duration
	// Burst is the weight that is allowed at once, after a pause. The default is Rate.
	Burst int
	// Store makes the rate hold for all instances together. The default is none: each instance counts alone.
	Store *Store
}

// KeyedConfig describes a [Keyed]. A zero field takes its default.
type KeyedConfig struct {
	// PerKey describes the rate that each key has.
	PerKey Config
	// MaxKeys is how many keys it has room for, at 64 bytes each. The default is 65,536.
	MaxKeys int
}

// pace is a rate in the form that the buckets use.
type pace struct {
	interval time.Duration // in which a weight of 1 is refilled
	burst    int64
}

// cost is the time in which weight is refilled, and depth that for the whole burst.
func (p pace) cost(weight int) time.Duration { return time.Duration(weight) * p.interval }
func (p pace) depth() time.Duration          { return time.Duration(p.burst) * p.interval }

func (p pace) settings() shm.Settings { return shm.Settings{int64(p.interval), p.burst} }
func paceOf(s shm.Settings) pace      { return pace{time.Duration(s[0]), s[1]} }

func (cfg Config) pace(problems *setting.Problems) pace {
	if strings.TrimSpace(cfg.Name) == "" {
		problems.Add(errors.New("a rate needs a Name, by which processes and releases know it"))
	}
	if cfg.Rate < 1 {
		problems.Add(fmt.Errorf("Rate is %d: it must be at least 1", cfg.Rate)) //nolint:staticcheck // the field's name
		cfg.Rate = 1
	}
	setting.Default(problems, "Per", &cfg.Per, time.Second)
	setting.Default(problems, "Burst", &cfg.Burst, cfg.Rate)
	rate := time.Duration(cfg.Rate)
	p := pace{interval: cfg.Per / rate, burst: int64(cfg.Burst)}
	if cfg.Per%rate > rate/2 {
		p.interval++
	}
	if p.interval < shortestInterval {
		problems.Add(fmt.Errorf("a Rate of %d in %v is above 20 million a second: count in larger units", cfg.Rate, cfg.Per))
	} else if p.burst > int64(longestRefill/p.interval) {
		problems.Add(fmt.Errorf("a Burst of %d takes more than 50 years to refill", cfg.Burst))
	}
	return p
}
