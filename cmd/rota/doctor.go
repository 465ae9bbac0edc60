package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/cmd/rota/internal/doctor"
)

func doctorCommand() *cobra.Command {
	cfg := doctor.Config{Address: defaultAdmin, Duration: 5 * time.Second}
	cmd := &cobra.Command{
		Use:   "doctor [ADMIN_URL]",
		Short: "Watch a running service, and say why it is slow",
		Long: `Watch a running service, and say why it is slow, with the evidence and the remedy.

ADMIN_URL is its admin endpoint: a URL, host:port, a port or unix:PATH. The default is ` + defaultAdmin + `.
Ctrl-C ends the watch early. The exit status is 0 whenever there is a diagnosis.`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.VarP((*duration)(&cfg.Duration), "duration", "d", "how long to watch")
	flags.StringVar(&cfg.ProfileDir, "profile", "", "save each process's CPU and heap profiles in this `directory`")
	asJSON := flags.Bool("json", false, "print JSON, and not text")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			cfg.Address = args[0]
		}
		if cfg.Duration == 0 {
			return errors.New("--duration: write a time above zero, such as 5s")
		}
		if flags.Changed("profile") && strings.TrimSpace(cfg.ProfileDir) == "" {
			return errors.New("--profile: name a directory")
		}
		report, err := doctor.Examine(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		if *asJSON {
			out := json.NewEncoder(cmd.OutOrStdout())
			out.SetIndent("", "  ")
			return out.Encode(report)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), report)
		return err
	}
	return cmd
}
