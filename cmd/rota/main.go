// Command rota runs Rota's reference service, measures any server, and checks, diagnoses and controls any service that is built on Rota.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	serveGoVet(os.Args[1:])

	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore) // a second signal then ends the process at once

	root := &cobra.Command{
		Use:           "rota",
		Short:         "Rota serves TCP and HTTP on phased event loops",
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}")
	root.CompletionOptions.HiddenDefaultCmd = true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
	})
	root.AddCommand(demoCommand(), benchCommand(), doctorCommand(), statusCommand(), reloadCommand(), scaleCommand(), vetCommand(), newVersionCommand())
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "rota:", err)
		os.Exit(exitStatus(err))
	}
}
