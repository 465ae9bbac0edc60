package main

import (
	"strings"

	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/rota/rota/cmd/rota/internal/vet"
)

// serveGoVet does the work of go vet's -vettool, and exits, if that is who called with args. The go
// command asks for the tool's version and flags, and then passes flags and one .cfg file for each package.
func serveGoVet(args []string) {
	if len(args) == 0 {
		return
	}
	isQuery := args[0] == "-V=full" || args[0] == "-flags"
	isPackage := strings.HasSuffix(args[len(args)-1], ".cfg") && (len(args) == 1 || strings.HasPrefix(args[0], "-"))
	if isQuery || isPackage {
		unitchecker.Main(vet.Analyzers()...)
	}
}
