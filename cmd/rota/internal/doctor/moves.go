package doctor

import (
	"fmt"

	"github.com/rota/rota/internal/metrics"
)

// describeMoves returns nothing unless a reload or a scaling took connections from a worker during the watch.
func (e *diagnosis) describeMoves() []string {
	moved := growth(e.snapshots, func(s metrics.Snapshot) int64 { return s.Moves.Moved })
	closed := growth(e.snapshots, func(s metrics.Snapshot) int64 { return s.Moves.Closed })
	if moved+closed == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Of the old workers' connections, %d moved and %d closed.", moved, closed)}
}

func (e *diagnosis) findFailedMoves() {
	failed := growth(e.snapshots, func(s metrics.Snapshot) int64 { return totalsOf(s).FailedMoves })
	if failed == 0 {
		return
	}
	e.report(Finding{
		Fault:    failedMoves,
		Summary:  fmt.Sprintf("%s could not move to another worker, and had to close.", counted(failed, "connection")),
		Evidence: append([]string{fmt.Sprintf("Saving or restoring failed %s.", counted(failed, "time"))}, e.describeMoves()...),
		Remedy:   []string{"The service's log has the reasons, as warnings. Check that Save succeeds, and that the new release's Restore accepts the Version that the old one saves."},
	})
}
