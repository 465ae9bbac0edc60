package files

import "github.com/rota/rota/server/internal/exchange"

// codings are those of precompressed siblings, with the one that is usually smallest first.
var codings = [...]struct{ name, suffix string }{{"br", ".br"}, {"zstd", ".zst"}, {"gzip", ".gz"}}

// choose returns the version to send for an Accept-Encoding field, and its coding or "".
func (a *asset) choose(accepted string) (chosen *version, coding string) {
	chosen, best := a.plain, 0.0
	for i, sibling := range a.encoded {
		if sibling == nil {
			continue
		}
		if weight := exchange.CodingWeight(accepted, codings[i].name); weight > best {
			chosen, coding, best = sibling, codings[i].name, weight
		}
	}
	if coding != "" && exchange.CodingWeight(accepted, "identity") > best {
		return a.plain, ""
	}
	return chosen, coding
}
