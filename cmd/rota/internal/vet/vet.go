// Package vet finds mistakes in code that runs on a loop: calls that block, locks that are held across
// an await, and requests or borrowed bytes that outlive their handler.
//
// The bodies of the standard library and of Rota are never read. What their functions do follows from
// their types (api.go) and from a short table (stdlib.go). Every other function is summarised as a fact,
// so calls are followed across packages.
package vet

import "golang.org/x/tools/go/analysis"

// Analyzers returns the checks that rota vet runs.
func Analyzers() []*analysis.Analyzer {
	return []*analysis.Analyzer{blockingAnalyzer, lockAnalyzer, escapeAnalyzer}
}

// untilStable repeats a pass over all functions until none of their summaries grows. Recursion needs that.
func untilStable(functions []*function, update func(*function) (grew bool)) {
	for grew := true; grew; {
		grew = false
		for _, f := range functions {
			grew = update(f) || grew
		}
	}
}
