package setting

import (
	"os"
	"regexp"
	"slices"
	"strings"
)

const prefix = "ROTA_"

var (
	// internalName matches what Rota passes between its own processes, and what its tests read.
	internalName = regexp.MustCompile(`^ROTA_(SHARED_MEMBER|PARENT_CHANNEL|TEST_.*|SEED|REQUIRE_PROGRAMS|SCREENSHOT|ORDER_CASES)$`)
	// serviceLink matches what Kubernetes defines for a service named rota or rota-something.
	serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_\d+_(TCP|UDP|SCTP).*)?)$`)
)

// Unknown is a variable that looks like one of Rota's, and is not.
type Unknown struct {
	Name    string
	Nearest string // empty if no name is close
}

// FindUnknown returns the unknown variables among entries of the form NAME=VALUE, sorted by name.
func FindUnknown(entries []string) []Unknown {
	known := variableNames()
	var names []string
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		if isUnknown(name, value, known) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var unknown []Unknown
	for _, name := range slices.Compact(names) {
		unknown = append(unknown, Unknown{name, nearest(strings.ToUpper(name), known)})
	}
	return unknown
}

func isUnknown(name, value string, known []string) bool {
	upper := strings.ToUpper(name)
	switch {
	case value == "" || !strings.HasPrefix(upper, prefix):
		return false
	case slices.Contains(known, upper):
		return name != upper && os.Getenv(upper) != value // Windows ignores the letter case
	case name == "ROTA_WORKER":
		return !strings.HasPrefix(value, "{") // a primary marks its workers with JSON there
	default:
		return !internalName.MatchString(name) && !serviceLink.MatchString(name)
	}
}

// nearest returns the known name that takes the fewest edits, among those that are a few edits away or contain name's words.
func nearest(name string, known []string) (best string) {
	typed := strings.TrimPrefix(name, prefix)
	if len(typed) < 3 || len(typed) > 64 {
		return ""
	}
	fewest := 0
	for _, candidate := range known {
		words := strings.TrimPrefix(candidate, prefix)
		edits := editDistance(typed, words)
		related := edits <= max(2, len(typed)/3) || strings.Contains(words, typed) || strings.Contains(typed, words)
		if related && (best == "" || edits < fewest) {
			best, fewest = candidate, edits
		}
	}
	return best
}

// editDistance is Levenshtein's.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
