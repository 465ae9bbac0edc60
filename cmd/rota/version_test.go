package main

import (
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
)

func TestVersionNamesGoAndThePlatform(t *testing.T) {
	want := " " + runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH + "\n"
	for _, arg := range []string{"version", "--version"} {
		p := start(t, arg)
		p.wantExit(0)
		if out := p.Output(); !strings.HasPrefix(out, "rota ") || !strings.HasSuffix(out, want) {
			t.Errorf("rota %s printed %q; want it to end in %q", arg, out, want)
		}
	}
}

func TestVersionIsTheModulesOrElseTheCommit(t *testing.T) {
	commit := debug.BuildSetting{Key: "vcs.revision", Value: "0123456789abcdef0123"}
	for want, build := range map[string]*debug.BuildInfo{
		"v1.2.3":             {Main: debug.Module{Version: "v1.2.3"}, Settings: []debug.BuildSetting{commit}},
		"v1.2.4":             {Main: debug.Module{Version: "v1.2.3", Replace: &debug.Module{Version: "v1.2.4"}}},
		"0123456789ab":       {Main: debug.Module{Version: "(devel)"}, Settings: []debug.BuildSetting{commit, {Key: "vcs.modified", Value: "false"}}},
		"0123456789ab+dirty": {Settings: []debug.BuildSetting{{Key: "vcs.modified", Value: "true"}, commit}},
		"(devel)":            nil,
	} {
		if got := versionOf(build); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
