package server_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
)

func TestLockHeldAcrossAnAwaitNamesItsHandlersAndEndsTheProcess(t *testing.T) {
	inBothModes(t, release{HangTimeout: 2 * time.Second}, func(s *processSite) {
		first, second := s.connect("http"), s.connect("http")
		pid := first.who().PID
		first.send(httpHead("GET /locked"))
		second.send(httpHead("GET /locked"))
		s.primary.AwaitLog(`"a loop is deadlocked" worker=0 route="GET /locked" callback=server_test.sleepWithLock duration=\S+ ` +
			`holders=server_test.sleepWithLock stack=".*Mutex\).Lock.*sleepWithLock.*" holder_stacks="1 awaiting in .*Sleep.*sleepWithLock`)
		if s.release.Mode == cluster.WorkerMode {
			s.equal("exit code", s.primary.ExitCode(), 1)
			s.primary.AwaitLog(`worker 0: deadlock: server_test.sleepWithLock \(GET /locked\) has waited \S+ for a lock, .* by server_test.sleepWithLock\n`)
			return
		}
		s.primary.AwaitLog(fmt.Sprintf(`"a worker hung" worker=0 pid=%d`, pid))
		s.awaitExit(pid)
		s.equal("the same process serves", s.connect("http").who().PID == pid, false)
	})
}
