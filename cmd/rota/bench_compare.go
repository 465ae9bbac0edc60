package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/cmd/rota/internal/benchreport"
)

func benchCompareCommand() *cobra.Command {
	var thresholds benchreport.Thresholds
	cmd := &cobra.Command{
		Use:   "compare OLD.json NEW.json",
		Short: "Compare two saved runs",
		Long: `Compare two runs that were saved with --save or --json, and say if their settings differ.

The thresholds judge the new run. The exit status is 3 if one is missed, and 1 for an error.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name two saved runs, as in 'rota bench compare old.json new.json'")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	asJSON := flags.Bool("json", false, "print JSON, and not a table")
	flags.Var(parsed(&thresholds.MaxRegression, "percent", optional(percentage)), "max-regression", "fail if the rate fell, or p99 rose, by more than this, such as 10%")
	flags.Var(parsed(&thresholds.MaxP99Regression, "percent", optional(percentage)), "max-p99-regression", "fail if p99 rose by more than this (default --max-regression)")
	registerThresholds(flags, &thresholds)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		before, err := loadResult(args[0])
		if err != nil {
			return err
		}
		after, err := loadResult(args[1])
		if err != nil {
			return err
		}
		comparison := benchreport.Compare(before, after)
		return verdict(thresholds.CheckAgainst(before, after), printReport(cmd.OutOrStdout(), *asJSON, comparison, comparison.String()))
	}
	return cmd
}

func registerThresholds(flags *pflag.FlagSet, t *benchreport.Thresholds) {
	flags.Var(parsed(&t.MinRate, "rate", optional(requestRate)), "min-rate", "fail below so many successes a second")
	flags.Var(parsed(&t.MaxP99, "duration", optional(latencyLimit)), "max-p99", "fail above this p99, such as 50ms")
	flags.Var(parsed(&t.MaxFailures, "percent", optional(percentage)), "max-failures", "fail if more of the requests do, such as 0.1%, or 0 for none")
}

func loadResult(path string) (bench.Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return bench.Result{}, err
	}
	defer file.Close()
	result, err := bench.ReadResult(file)
	if err != nil {
		return result, fmt.Errorf("%s: %s", path, benchreport.Printable(err.Error()))
	}
	return result, nil
}
