package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
)

// PanicError is a panic, or a call of runtime.Goexit, that a loop contained.
type PanicError struct {
	// Stack is the stack of the code that failed.
	Stack string

	message string
	cause   error
	logged  bool
}

// Error returns the panic's value as text.
func (e *PanicError) Error() string { return e.message }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error { return e.cause }

// newPanicError takes the result of recover, which is nil during a Goexit.
func newPanicError(recovered any) *PanicError {
	e := &PanicError{Stack: string(debug.Stack()), message: "runtime.Goexit was called"}
	if recovered != nil {
		e.message = fmt.Sprint("panic: ", recovered)
		e.cause, _ = recovered.(error)
	}
	return e
}

func (l *Loop) report(values context.Context, crash *PanicError) {
	crash.logged = true
	l.core.Logger().ErrorContext(cmp.Or(values, context.Background()), "callback crashed", "error", crash, "stack", crash.Stack)
}

func (l *Loop) reportPanic(values context.Context, recovered any) {
	l.report(values, newPanicError(recovered))
}
