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

	keys := s.AwaitLogs(fmt.Sprintf(`%d has %d keys: (\w+), then (\w+)\n`, successor, ticketKeysKept), 3)
	expectValue(s.r, "the key before the newest", keys[2][2], keys[1][1])
	if keys[2][1] == keys[1][1] {
		t.Error("the newest key did not change")
	}
	s.AwaitLog(fmt.Sprintf(`%d has %d keys: %s,`, old, ticketKeysKept, keys[2][1]))
	holder.Close()
}
