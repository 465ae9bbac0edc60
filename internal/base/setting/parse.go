package setting

// This file parses values as people type them. Each error says what to write.

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// largest leaves room to add and double values, and is exact as a float64.
const largest = 1 << 50

var errTooLarge = errors.New("it is too large")

var (
	quantity   = regexp.MustCompile(`^\+?(\d+(?:_\d+)*(?:\.\d+)?) *([a-z]*)$`)
	countUnits = map[string]float64{"": 1, "k": 1e3, "m": 1e6}
	// A single letter is a power of two, as for Docker and nginx.
	sizeUnits = map[string]float64{
		"": 1, "b": 1,
		"k": 1 << 10, "ki": 1 << 10, "kib": 1 << 10, "kb": 1e3,
		"m": 1 << 20, "mi": 1 << 20, "mib": 1 << 20, "mb": 1e6,
		"g": 1 << 30, "gi": 1 << 30, "gib": 1 << 30, "gb": 1e9,
		"t": 1 << 40, "ti": 1 << 40, "tib": 1 << 40, "tb": 1e12,
	}
)

// ParseCount parses a whole number, such as "250", "10_000" or "10k".
func ParseCount(text string) (int64, error) {
	return parseQuantity(text, countUnits, "write a positive whole number such as 4, 10_000 or 10k")
}

func parseSize(text string) (int64, error) {
	return parseQuantity(text, sizeUnits, "write a positive size such as 4096, 64KiB or 8MiB")
}

func parseQuantity(text string, units map[string]float64, advice string) (int64, error) {
	parts := quantity.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, errors.New(advice)
	}
	digits := strings.ReplaceAll(parts[1], "_", "")
	unit, known := units[parts[2]]
	if !known || unit == 1 && strings.Contains(digits, ".") { // "10.000" may mean ten thousand
		return 0, errors.New(advice)
	}
	n, err := strconv.ParseFloat(digits, 64)
	if err != nil || n*unit > largest {
		return 0, errTooLarge
	}
	return int64(n*unit + 0.5), nil
}

// ParseMemory parses a size of at least 1 MiB. A smaller one, such as "512", has lost its unit.
func ParseMemory(text string) (int64, error) {
	n, err := parseSize(text)
	if err == nil && n < 1<<20 {
		return 0, errors.New("it must be at least 1MiB: write a size with its unit, such as 512MiB")
	}
	return n, err
}

func parseMemoryLimit(text string) (int64, error) {
	if IsOff(text) {
		return 0, nil
	}
	return ParseMemory(text)
}

// ParseDuration parses a time that is not negative, such as "1m30s", "200 MS", or "10" for seconds.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.NewReplacer(" ", "", "_", "").Replace(text))
	if lacksUnit(text) {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("write a time such as 10s, 200ms or 2m")
	}
	return d, nil
}

func lacksUnit(text string) bool { return strings.Trim(text, "0123456789._ ") == "" }

func parseTime(text string) (int64, error) {
	d, err := ParseDuration(text)
	return int64(d), err
}

// parseLatency is for times that are usually milliseconds, where reading "100" as seconds would be a trap.
func parseLatency(text string) (int64, error) {
	if lacksUnit(text) {
		return 0, errors.New("write a time with its unit, such as 100ms")
	}
	return parseTime(text)
}

func parseStallThreshold(text string) (int64, error) {
	const noStallReports = -1 // reactor.NoStallReports
	if IsOff(text) {
		return noStallReports, nil
	}
	d, err := parseLatency(text)
	if err != nil {
		return 0, errors.New("write a time with its unit, such as 100ms, or off")
	}
	if d == 0 {
		return noStallReports, nil
	}
	return d, nil
}

func positive(parse func(string) (int64, error)) func(string) (int64, error) {
	return func(text string) (int64, error) {
		n, err := parse(text)
		if err == nil && n == 0 {
			return 0, errors.New("it must be above zero: write a large value for no limit, or unset it for the default")
		}
		return n, err
	}
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "on", "1", "true", "yes":
		return true, nil
	case "off", "0", "false", "no":
		return false, nil
	default:
		return false, errors.New("it must be on or off")
	}
}

// IsOff reports whether text is one of the words that turn a setting off.
func IsOff(text string) bool {
	on, err := parseSwitch(text)
	return err == nil && !on
}
