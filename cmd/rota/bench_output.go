package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// outputFile is the path of a report, or empty for none.
type outputFile string

// inputFile is a file that a run has read, with what an error calls it.
type inputFile struct{ path, role string }

// checkOutputs finds out before a run whether its reports could be written.
func checkOutputs(save, html outputFile, inputs []inputFile) error {
	if save.is(string(html)) {
		return errors.New("--save and --html name the same file")
	}
	for _, input := range inputs {
		if save.is(input.path) || html.is(input.path) {
			return fmt.Errorf("a report would replace %s: give it another name", input.role)
		}
	}
	if err := save.probe(); err != nil {
		return fmt.Errorf("--save: %w", err)
	}
	if err := html.probe(); err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	return nil
}

func (f outputFile) is(path string) bool {
	return f != "" && path != "" && resolved(string(f)) == resolved(path)
}

func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return path
}

// probe leaves f as it was, so that a run which fails costs no earlier report.
func (f outputFile) probe() error {
	info, missing := os.Stat(string(f))
	if f == "" || missing == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return nil // a pipe's reader would take the probe for the report
	}
	file, err := os.OpenFile(string(f), os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil || !errors.Is(missing, fs.ErrNotExist) {
		return err
	}
	return os.Remove(resolved(string(f)))
}

func (f outputFile) write(report func() ([]byte, error)) error {
	if f == "" {
		return nil
	}
	content, err := report()
	if err != nil {
		return err
	}
	return os.WriteFile(string(f), content, 0o666)
}
