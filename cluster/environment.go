package cluster

// This file has what a start does with the environment, beyond the fields that New has filled from it.

import (
	"os"
	"slices"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/base/startup"
	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/loop/budget"
)

func readMemoryBudget() error {
	bytes, err := setting.Read(setting.MemoryBudgetVariable, 0, setting.ParseMemory)
	if err != nil {
		return err
	}
	budget.SetOperatorLimit(bytes)
	return nil
}

// logIgnoredVariables tells the operator of variables that have no effect. It logs no value, which could be a secret.
func (c *Cluster) logIgnoredVariables() {
	if workerlink.IsWorker() {
		return // the primary has logged them
	}
	log := c.cfg.logger()
	// ROTA_WORKER, a likely slip for ROTA_WORKERS, was removed from the environment as the process started.
	for _, unknown := range setting.FindUnknown(slices.Concat(startup.Environment, os.Environ())) {
		attrs := []any{"variable", unknown.Name}
		if unknown.Nearest != "" {
			attrs = append(attrs, "did_you_mean", unknown.Nearest)
		}
		log.Warn("an unknown environment variable is ignored", attrs...)
	}
	for _, name := range c.env.Overridden {
		log.Info("an environment variable is ignored, because the program sets that value", "variable", name)
	}
}
