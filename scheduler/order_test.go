package scheduler

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
)

// testdata/order/README.md describes these.
type (
	orderCase struct {
		Name    string
		Program []orderOp
		Order   []string
	}
	orderOp struct {
		Op, ID, Target string
		MS, Times      int
		Body, Chain    []orderOp
	}
)

// TestNodeOrder replays programs recorded on Node.js. ROTA_ORDER_CASES names another recording.
func TestNodeOrder(t *testing.T) {
	cases := readOrderCases(t, cmp.Or(os.Getenv("ROTA_ORDER_CASES"), "testdata/order/cases.jsonl"))
	matched := 0
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			onLoop(t, func(r *rig) {
				p := orderPlayer{r, map[string]func() bool{}}
				r.post(func() { p.play(c.Program) })
				r.expect(strings.Join(c.Order, " "))
			})
			if !t.Failed() {
				matched++
			}
		})
	}
	t.Logf("%d of %d cases match Node.js", matched, len(cases))
}

func readOrderCases(t *testing.T, path string) []orderCase {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("cannot read the order cases: %v", err)
	}
	var cases []orderCase
	for i, line := range strings.Split(string(data), "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		var c orderCase
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatalf("%s:%d: %v", path, i+1, err)
		}
		if len(c.Program) == 0 {
			t.Fatalf("%s:%d: the case has no program", path, i+1)
		}
		cases = append(cases, c)
	}
	if len(cases) == 0 {
		t.Fatalf("%s holds no order cases", path)
	}
	return cases
}

type orderPlayer struct {
	*rig
	stops map[string]func() bool
}

func (p orderPlayer) play(ops []orderOp) {
	for _, op := range ops {
		p.register(op)
	}
}

func (p orderPlayer) fire(op orderOp) {
	p.note(op.ID)
	p.play(op.Body)
}

func (p orderPlayer) register(op orderOp) {
	fire := func() { p.fire(op) }
	delay := time.Duration(op.MS) * ms
	switch op.Op {
	case "log":
		p.note(op.ID)
	case "tick":
		p.NextTick(fire)
	case "micro":
		p.QueueMicrotask(fire)
	case "then":
		f := Resolved(p.Loop, 0)
		for _, link := range append([]orderOp{op}, op.Chain...) {
			f = Then(f, func(int) (int, error) { p.fire(link); return 0, nil })
		}
	case "immediate":
		p.stops[op.ID] = p.SetImmediate(fire).Stop
	case "timeout":
		p.stops[op.ID] = p.SetTimeout(delay, fire).Stop
	case "interval":
		var timer *Timer
		timer = p.SetInterval(delay, func() {
			if op.Times--; op.Times <= 0 {
				timer.Stop()
			}
			fire()
		})
		p.stops[op.ID] = timer.Stop
	case "work":
		p.core.Reserve()(fire)
	case "close":
		p.core.Closing(seam.Func(fire))
	case "cancel":
		p.stops[op.Target]()
	default:
		p.t.Errorf("unknown op %q", op.Op)
	}
}
