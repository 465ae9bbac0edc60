package files

import (
	"strconv"
	"strings"
)

// codings are those of precompressed siblings, with the one that is usually smallest first.
var codings = [...]struct{ name, suffix string }{{"br", ".br"}, {"zstd", ".zst"}, {"gzip", ".gz"}}

// choose returns the version to send for an Accept-Encoding field, and its coding or "".
func (a *asset) choose(accepted string) (chosen *version, coding string) {
	chosen, best := a.plain, 0.0
	for i, sibling := range a.encoded {
		if sibling == nil {
			continue
		}
		if weight := weightOf(codings[i].name, accepted); weight > best {
			chosen, coding, best = sibling, codings[i].name, weight
		}
	}
	if coding != "" && weightOf("identity", accepted) > best {
		return a.plain, ""
	}
	return chosen, coding
}

func weightOf(coding, accepted string) (weight float64) {
	for item := range strings.SplitSeq(accepted, ",") {
		name, parameter, _ := strings.Cut(item, ";")
		name = strings.TrimSpace(name)
		if name != "*" && !strings.EqualFold(name, coding) {
			continue
		}
		weight = 1
		if _, number, ok := strings.Cut(parameter, "="); ok {
			weight, _ = strconv.ParseFloat(strings.TrimSpace(number), 64) // a malformed one refuses
		}
		if name != "*" {
			break
		}
	}
	return weight
}
