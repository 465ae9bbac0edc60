package doctor

import (
	"fmt"
	"regexp"
	"strings"
)

// Fault is a reason why a service is slow, in plain words.
type Fault string

const (
	memoryPressure   Fault = "memory pressure"
	gcPressure       Fault = "GC pressure"
	blockedLoop      Fault = "blocked loop"
	cpuStarvation    Fault = "CPU starvation"
	overloadedLoop   Fault = "overloaded loop"
	semaphoreQueue   Fault = "semaphore queue"
	poolQueue        Fault = "pool queue"
	slowDependency   Fault = "slow dependency"
	heavyComputation Fault = "heavy computation"
	slowClients      Fault = "slow clients"
	shedding         Fault = "load shedding"
	rateLimit        Fault = "rate limit"
	failingUpstream  Fault = "failing upstream"
	brokerDown       Fault = "broker unavailable"
	rateFallback     Fault = "rate without Redis"
	topicBacklog     Fault = "topic backlog"
	slowSubscribers  Fault = "slow subscribers"
	droppedDatagrams Fault = "dropped datagrams"
	failedMoves      Fault = "failed moves"
	refusedStreams   Fault = "refused streams"
	http2Abuse       Fault = "HTTP/2 abuse"
	noFault          Fault = "no fault"
)

// Report is a diagnosis. All of its text is safe to print on a terminal.
type Report struct {
	// Verdict and Summary are those of the first finding, if there is one.
	Verdict  Fault     `json:"verdict"`
	Summary  string    `json:"summary"`
	Findings []Finding `json:"findings"`
	Seconds  float64   `json:"seconds"`
	// Requests counts those that ended during the watch.
	Requests int64 `json:"requests"`
	// Notes say what was watched, and what happened to the service meanwhile.
	Notes    []string  `json:"notes"`
	Profiles []Profile `json:"profiles,omitempty"`
}

// Finding is one fault.
type Finding struct {
	Fault    Fault    `json:"fault"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	Stack    []string `json:"stack,omitempty"`
	Remedy   []string `json:"remedy"`

	mild bool // so rare that the other findings come first
}

// String returns the report as it is printed.
func (r Report) String() string {
	var out strings.Builder
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&out, "\n%s\n  %s\n", title, strings.Join(lines, "\n  "))
		}
	}
	fmt.Fprintf(&out, "Verdict: %s. %s\n", r.Verdict, r.Summary)
	for i, f := range r.Findings {
		if i > 0 {
			fmt.Fprintf(&out, "\nAlso: %s. %s\n", f.Fault, f.Summary)
		}
		section("Evidence", f.Evidence)
		section("Stack", f.Stack)
		section("Remedy", f.Remedy)
	}
	section("Watch", r.Notes)
	section("Profiles", each(r.Profiles, Profile.advice))
	return out.String()
}

var needsNoQuotes = regexp.MustCompile(`^[\w./\\:-]+$`)

func (p Profile) advice() string {
	if p.Error != "" {
		return fmt.Sprintf("The %s profile of %s was not saved: %s", p.Kind, p.Process, p.Error)
	}
	path := p.Path
	if !needsNoQuotes.MatchString(path) {
		path = "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	}
	return "go tool pprof -top " + printable(path)
}
