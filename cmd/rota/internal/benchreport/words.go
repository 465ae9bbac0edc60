package benchreport

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rota/rota/bench"
)

// absent stands for a figure that was not measured.
const absent = "-"

// Printable spells out the characters with which text could steer a terminal or forge a line.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// grouped writes a whole number with commas.
func grouped[N int | int64 | float64](n N) string {
	text := strconv.FormatFloat(float64(n), 'f', 0, 64)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// figure keeps three digits, or all of those before the point.
func figure(x float64) string {
	if math.Abs(x) >= 100 {
		return grouped(x)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64) // it reads what it wrote
	return exact(rounded)
}

func exact(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

func perSecond(rate float64) string { return figure(rate) + "/s" }

func latency(m bench.Milliseconds) string {
	switch ms := float64(m); {
	case ms >= 999.5:
		return figure(ms/1e3) + " s"
	case ms >= 0.9995:
		return figure(ms) + " ms"
	default:
		return figure(ms*1e3) + " µs"
	}
}

// measured is latency for a figure that is meaningless without samples.
func measured(m bench.Milliseconds, samples int64) string {
	if samples == 0 {
		return absent
	}
	return latency(m)
}

func milliseconds(d time.Duration) bench.Milliseconds { return bench.Milliseconds(d) / 1e6 }

func seconds(s float64) string {
	if s == 0 {
		return "0 s"
	}
	return latency(bench.Milliseconds(s * 1e3))
}

// percent never rounds a part to all.
func percent(share float64) string {
	if share > 0.999 && share < 1 {
		return exact(math.Floor(share*1e5)/1e3) + "%"
	}
	return figure(100*share) + "%"
}

func size(bytes float64) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for ; bytes >= 1024 && len(units) > 1; units = units[1:] {
		bytes /= 1024
	}
	return figure(bytes) + " " + units[0]
}

func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

// ratio is 0 for a part of nothing.
func ratio[N int64 | float64](part, whole N) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}
