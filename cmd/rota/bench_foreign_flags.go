package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rota/rota/bench"
)

// foreignFlags is what to type for the flags of wrk and hey that rota bench lacks.
var foreignFlags = map[string]string{
	"q":      "hey's -q is a rate for each connection: multiply it by -c, and write --rate TOTAL",
	"o":      "hey's -o is not supported: write --json, --save FILE or --html FILE",
	"x":      "hey's -x is not supported: requests go straight to the URL, so name the proxy there and the site in --host",
	"h2":     "hey's -h2 is --http2 here",
	"cpus":   "hey's -cpus is --threads here",
	"s":      noScripts,
	"script": noScripts,
}

const noScripts = "wrk's scripts are not supported: write -m METHOD, -H HEADER, --body TEXT, --body-file FILE or --pipeline N"

// acceptForeignFlags lets a command line of wrk or hey run, or else get an error that says what to type.
func acceptForeignFlags(cmd *cobra.Command, load *bench.Config) {
	foreign := pflag.NewFlagSet("", pflag.ContinueOnError)
	foreign.VarP(parsed(&load.Duration, "duration", positiveTime), "hey-duration", "z", "")
	// These ask for what is always done.
	foreign.BoolP("latency", "L", false, "")
	foreign.Bool("disable-compression", false, "")
	foreign.Bool("disable-redirects", false, "")
	foreign.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	cmd.Flags().AddFlagSet(foreign)

	cmd.SetFlagErrorFunc(func(failed *cobra.Command, err error) error {
		if failed == cmd {
			err = explainForeignFlag(cmd.Flags(), os.Args[1:], err)
		}
		return cmd.Root().FlagErrorFunc()(failed, err)
	})
}

// explainForeignFlag needs the arguments, since err has only the letter at which a flag such as -host went wrong.
func explainForeignFlag(flags *pflag.FlagSet, args []string, err error) error {
	for _, arg := range args {
		typed, _, _ := strings.Cut(arg, "=")
		name := strings.TrimLeft(typed, "-")
		switch {
		case name == typed:
		case foreignFlags[name] != "":
			return errors.New(foreignFlags[name])
		case typed == "-"+name && flags.Lookup(name) != nil:
			return fmt.Errorf("%s needs two dashes: write --%s", typed, name)
		}
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && foreignFlags[unknown.GetSpecifiedName()] != "" {
		return errors.New(foreignFlags[unknown.GetSpecifiedName()])
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		switch invalid.GetFlag().Name {
		case "duration":
			return fmt.Errorf("%w; for a body, as with hey's -d, write --body", err)
		case "threads":
			return fmt.Errorf("%w; for a timeout, as with hey's -t, write --timeout", err)
		case "json":
			return errors.New("--json takes no file name: write --save FILE")
		}
	}
	return err
}

// checkForeignUsage catches hey's -d and -t where their values happen to suit wrk's.
func checkForeignUsage(cmd *cobra.Command, load bench.Config) error {
	if flags := cmd.Flags(); flags.Changed("hey-duration") {
		switch {
		case flags.Changed("duration"):
			return errors.New("-d and -z both give the duration here: for a body, as with hey's -d, write --body")
		case flags.Changed("threads"):
			return errors.New("-t is threads here: for hey's -t write --timeout, or for threads write -d in place of -z")
		}
	}
	if load.Loops > runtime.NumCPU() {
		fmt.Fprintf(cmd.ErrOrStderr(), "rota: note: -t %d is more threads than the %d cores here; for a timeout, as with hey's -t, write --timeout\n",
			load.Loops, runtime.NumCPU())
	}
	return nil
}
