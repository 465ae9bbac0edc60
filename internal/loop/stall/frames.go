package stall

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
)

// stack is what a loop was running.
type stack struct {
	text, callback string
	waiting        bool // and not computing
	inKernel       bool // it waits in a system call, where it may also just lack a processor
}

// frames has the innermost first.
type frames []runtime.Frame

var module = strings.TrimSuffix(reflect.TypeFor[stack]().PkgPath(), "internal/loop/stall")

var (
	loopRoot     = module + "scheduler.(*Loop).Run"
	callbackRoot = module + "internal/loop/core.(*Loop).invoke"
	taskRoot     = module + "scheduler.(*taskMain).Run"
	taskResumer  = module + "internal/loop/coro.(*Pool).Resume"
	taskAwaits   = module + "internal/loop/coro.(*Coro).Yield"
)

func (f frames) has(function string) bool {
	return slices.ContainsFunc(f, func(frame runtime.Frame) bool { return frame.Function == function })
}

// fit ranks goroutines by how surely they are what the loop is running.
type fit int

const (
	unrelated fit = iota
	// relabelled is a callback of some loop, whose code has called pprof.Do.
	relabelled
	// truncated is too deep for the profile to show where it began.
	truncated
	certain
)

func (f frames) fit(labelled bool) fit {
	running := f.has(taskRoot) || f.has(loopRoot) && !f.has(taskResumer)
	switch {
	case len(f) == 0 || f.has(taskAwaits) || f.asleep():
		return unrelated
	case running && labelled:
		return certain
	case labelled && f[len(f)-1].Function != "runtime.goexit":
		return truncated
	case f.has(taskRoot) || running && f.has(callbackRoot):
		return relabelled
	default:
		return unrelated
	}
}

// asleep is a loop whose callback ended just before the capture.
func (f frames) asleep() bool {
	poll := slices.IndexFunc(f, func(frame runtime.Frame) bool { return frame.Function == module+"scheduler.(*Loop).poll" })
	return poll > 0 && strings.HasSuffix(f[poll-1].Function, ".Wait")
}

// describe leaves out the frames that every callback has.
func (f frames) describe() (s stack) {
	if len(f) == 0 {
		return s
	}
	s.waiting = f.waiting()
	s.inKernel = s.waiting && f[0].Function != "runtime.gopark"
	if root := slices.IndexFunc(f, func(frame runtime.Frame) bool { return frame.Function == taskRoot || frame.Function == loopRoot }); root > 0 {
		f = f[:root]
	}
	for len(f) > 1 && slices.Contains([]string{"runtime.gopark", "runtime.goparkunlock", "runtime.asyncPreempt", "runtime.asyncPreempt2"}, f[0].Function) {
		f = f[1:]
	}
	var text strings.Builder
	for _, frame := range f {
		fmt.Fprintf(&text, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	s.text, s.callback = text.String(), path.Base(f.culprit().Function)
	return s
}

func (f frames) waiting() bool {
	top := f[0].Function
	parked := top == "runtime.gopark" && !f.has("runtime.gcAssistAlloc")
	return parked || top == "runtime.cgocall" || strings.HasPrefix(top, "syscall.") || strings.Contains(top, "sys/unix.Syscall")
}

// culprit returns the function that Rota called last, which is the handler and not its middleware.
func (f frames) culprit() runtime.Frame {
	for i := 1; i < len(f); i++ {
		if isRota(f[i]) && !isRota(f[i-1]) && !isPlumbing(f[i-1]) {
			return f[i-1]
		}
	}
	return f[max(slices.IndexFunc(f, func(frame runtime.Frame) bool { return !isPlumbing(frame) }), 0)]
}

func isRota(frame runtime.Frame) bool {
	name, found := strings.CutPrefix(frame.Function, module)
	isProgram := strings.HasPrefix(name, "cmd/rota/internal/demo") || strings.HasPrefix(name, "examples/") || strings.HasSuffix(frame.File, "_test.go")
	return found && !isProgram
}

// plumbing is the libraries that Rota calls for a handler, and which therefore say nothing of whose work it is.
var plumbing = []string{"runtime.", "internal/", "sync.", "syscall.", "iter.", "slices.", "log/slog.", "encoding/", "crypto/", "golang.org/x/"}

func isPlumbing(frame runtime.Frame) bool {
	return slices.ContainsFunc(plumbing, func(prefix string) bool { return strings.HasPrefix(frame.Function, prefix) })
}
