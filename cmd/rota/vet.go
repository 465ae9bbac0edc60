package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rota/rota/cmd/rota/internal/vet"
)

func vetCommand() *cobra.Command {
	var tags string
	cmd := &cobra.Command{
		Use:   "vet [packages]",
		Short: "Find blocking calls, locks held across an await, and escaping requests in loop code",
		Long: `Vet checks the code that runs on a loop, and follows its calls across packages. It reports
calls that block, locks that are held across an await, and requests or borrowed bytes that
outlive their handler. It exits with status 1 if it finds any.

To accept a finding, put "//rota:ignore REASON" at the end of its line or on the line above.`,
		Example: "  rota vet ./...\n  go vet -vettool=$(which rota) ./...",
		RunE: func(cmd *cobra.Command, patterns []string) error {
			dir, err := os.Getwd()
			if err != nil {
				return err
			}
			var buildFlags []string
			if tags != "" {
				buildFlags = []string{"-tags=" + tags}
			}
			if len(patterns) == 0 {
				patterns = []string{"."}
			}
			findings, err := vet.Run(cmd.Context(), dir, buildFlags, patterns)
			if err != nil || len(findings) == 0 {
				return err
			}
			for _, f := range findings {
				if name, err := filepath.Rel(dir, f.Position.Filename); err == nil && filepath.IsLocal(name) {
					f.Position.Filename = name
				}
				fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", f.Position, f.Message)
			}
			if len(findings) == 1 {
				return fmt.Errorf("vet found %d mistake", len(findings))
			}
			return fmt.Errorf("vet found %d mistakes", len(findings))
		},
	}
	cmd.Flags().StringVar(&tags, "tags", "", "build tags, separated by commas")
	return cmd
}
