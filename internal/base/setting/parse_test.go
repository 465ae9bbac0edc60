package setting

import (
	"strings"
	"testing"
	"time"
)

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for name, values := range map[string]map[string]int64{
		"ROTA_WORKERS":         {"3": 3, " 3 ": 3, "3\r": 3, `"3"`: 3, "' 3'\r\n": 3, "010": 10, "+2": 2, "0": 0, "": 0, `""`: 0},
		"ROTA_MAX_CONNECTIONS": {"10_000": 10000, "10k": 10000, "1.1K": 1100, "1M": 1e6},
		"ROTA_MAX_BODY_BYTES":  {"8MiB": 8 << 20, "8 mib": 8 << 20, "8m": 8 << 20, "8Mi": 8 << 20, "8MB": 8e6, "1.5g": 3 << 29, "512B": 512, "4096": 4096},
		"ROTA_IDLE_TIMEOUT":    {"30s": 30e9, "30": 30e9, "0.5": 5e8, "1m30s": 90e9, "1m 30s": 90e9, "30S": 30e9, "1_500MS": 15e8},
		"ROTA_DRAIN_DELAY":     {"0": 0, "0s": 0},
		"ROTA_STALL_THRESHOLD": {"OFF": -1, "0": -1, "0ms": -1, "20ms": int64(20 * time.Millisecond)},
		"ROTA_MAX_MEMORY":      {"off": 0, "0": 0, "512m": 512 << 20},
	} {
		for text, want := range values {
			t.Setenv(name, text)
			if got, err := Read(name, 0, parserOf(name)); got != want || err != nil {
				t.Errorf("%s=%q gave %d, %v; want %d", name, text, got, err, want)
			}
		}
	}
}

func TestBadValueSaysWhatToWrite(t *testing.T) {
	for _, c := range []struct {
		name, advice string
		values       []string
	}{
		{"ROTA_WORKERS", "such as 4", []string{"-1", "three", "1.5", "10,000", "10.000", "0x10", "1e3", "3 4", `"3`, "_3", "3s"}},
		{"ROTA_MAX_CONNECTIONS", "unset it for the default", []string{"0", "0k"}},
		{"ROTA_MAX_BODY_BYTES", "8MiB", []string{"-1", "8 megs", "MiB", "1,5m", "NaN"}},
		{"ROTA_MAX_BODY_BYTES", "too large", []string{"9223372036854775808", "99999999TiB", strings.Repeat("9", 400)}},
		{"ROTA_IDLE_TIMEOUT", "such as 10s", []string{"-1", "-5s", "5min", "1d", "never", ".", "30s # half a minute", "99999999999h"}},
		{"ROTA_IDLE_TIMEOUT", "unset it for the default", []string{"0", "0s"}},
		{"ROTA_MAX_LAG", "with its unit", []string{"100"}},
		{"ROTA_STALL_THRESHOLD", "or off", []string{"100", "-1", "on"}},
		{"ROTA_MAX_MEMORY", "512MiB", []string{"512"}},
	} {
		for _, text := range c.values {
			t.Setenv(c.name, text)
			if _, err := Read(c.name, 0, parserOf(c.name)); err == nil || !strings.HasPrefix(err.Error(), c.name+" is ") || !strings.Contains(err.Error(), c.advice) {
				t.Errorf("%s=%s gave %v, want %q", c.name, text, err, c.advice)
			}
		}
	}
}

func parserOf(name string) func(string) (int64, error) {
	for _, v := range variables {
		if v.name == name {
			return v.parse
		}
	}
	panic("there is no " + name)
}

func FuzzParsersGiveSensibleNumbers(f *testing.F) {
	for _, seed := range []string{"8MiB", "10_000", "1m30s", "-1", "0", "1.5k"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for i, parse := range []func(string) (int64, error){count, size, timeout, latency, ParseMemory} {
			if n, err := parse(text); err == nil && n <= 0 {
				t.Errorf("parser %d read %q as %d", i, text, n)
			}
		}
	})
}
