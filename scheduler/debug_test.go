package scheduler

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

// panicElsewhere returns what fn panics with on another goroutine.
func panicElsewhere(fn func()) string {
	said := make(chan string)
	go func() {
		defer func() { said <- fmt.Sprint(recover()) }()
		fn()
	}()
	return <-said
}

func TestDebugModeRefusesLoopOnlyCallsFromOtherGoroutines(t *testing.T) {
	onLoopWith(t, Config{Debug: true}, func(r *rig) {
		timer := r.SetTimeout(ms, r.noting("timer"))
		_, settle := NewFuture[int](r.Loop)
		r.spawn(context.Background(), func(task *Task) {
			for name, misuse := range map[string]func(){
				"NextTick":    func() { r.NextTick(r.noting("tick")) },
				"SetInterval": func() { r.SetInterval(ms, r.noting("interval")) },
				"Stop":        func() { timer.Stop() },
				"settle":      func() { settle(1, nil) },
				"Go":          func() { r.spawn(context.Background(), func(*Task) { r.note("task") }) },
				"Sleep":       func() { r.note(task.Sleep(ms)) },
				"Offload":     func() { r.note(task.Offload(func(context.Context) error { return nil })) },
			} {
				if said := panicElsewhere(misuse); !strings.Contains(said, "another goroutine") {
					t.Errorf("%s: got the panic %q", name, said)
				}
			}
			r.note(panicElsewhere(func() { r.post(r.noting("posted")) }))
			r.note(task.Sleep(5 * ms))
		})
		r.expect("<nil> posted timer <nil>")
	})
}

func TestEnvironmentTurnsDebugModeOn(t *testing.T) {
	for text, want := range map[string]bool{"": false, "OFF": false, " On ": true, "1": true} {
		t.Setenv(debugVariable, text)
		if got := mustNew(t, Config{}).insiders != nil; got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
	t.Setenv(debugVariable, "loud")
	if _, err := New(Config{}); err == nil || !strings.Contains(err.Error(), `ROTA_DEBUG is "loud"`) {
		t.Errorf("got %v", err)
	}
}
