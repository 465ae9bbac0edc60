package cluster

import (
	"fmt"
	"testing"
	"time"
)

func TestRotatedTicketKeysReachADrainingWorkerToo(t *testing.T) {
	const ticketKeysKept = 7
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, TicketKeyPeriod: 20 * time.Millisecond})
	holder, _ := s.reach(0) // its connection keeps the old worker draining
	old := s.workers()[0].PID
	s.r.Must(s.reload())
	successor := s.identify(0).PID

	// What a worker logs before it is ready can appear after its later lines, so the keys are matched by value.
	key := s.AwaitLog(fmt.Sprintf(`(?s)process %d drains.*?\n%[1]d has %d keys: (\w+),`, old, ticketKeysKept))[1]
	next := s.AwaitLog(fmt.Sprintf(`%d has %d keys: (\w+), then %s\n`, successor, ticketKeysKept, key))[1]
	if next == key {
		t.Error("the newest key did not change")
	}
	s.AwaitLog(fmt.Sprintf(`%d has %d keys: %s, then %s\n`, old, ticketKeysKept, next, key))
	holder.Close()
}
