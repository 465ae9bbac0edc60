package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print Rota's version, and the Go version and platform of this build",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), versionLine())
			return err
		},
	}
}

func versionLine() string {
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprintf("rota %s %s %s/%s\n", versionOf(build), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// versionOf returns the module's version, or else its commit. build is nil for a binary without build information.
func versionOf(build *debug.BuildInfo) string {
	const unversioned = "(devel)"
	if build == nil {
		return unversioned
	}
	module := cmp.Or(build.Main.Replace, &build.Main)
	if module.Version != "" && module.Version != unversioned {
		return module.Version
	}
	var commit, dirty string
	for _, s := range build.Settings {
		switch {
		case s.Key == "vcs.revision":
			commit = s.Value
		case s.Key == "vcs.modified" && s.Value == "true":
			dirty = "+dirty"
		}
	}
	if commit == "" {
		return unversioned
	}
	return fmt.Sprintf("%.12s%s", commit, dirty)
}
