package doctor

import (
	"slices"
	"strings"
	"testing"
)

func TestLongStackKeepsWhatItDoesAndForWhom(t *testing.T) {
	var s stall
	s.Stack = "net.(*conn).Read\n\tnet.go:1\n" + strings.Repeat("sql.inner\n\tsql.go:2\n", 40) + "main.listOrders\n\tmain.go:3\nserver.dispatch\n\tmux.go:4\n"
	lines := s.stackLines()
	if len(lines) > 30 || lines[0] != "net.(*conn).Read" || !slices.Contains(lines, "main.listOrders") {
		t.Errorf("got\n%s", strings.Join(lines, "\n"))
	}
}
