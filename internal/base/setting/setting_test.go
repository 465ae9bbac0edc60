package setting

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"
)

func TestOnlyZeroTakesTheDefault(t *testing.T) {
	var p Problems
	unset, set := 0, 3
	Default(&p, "Unset", &unset, 8)
	Default(&p, "Set", &set, 8)
	p.Add(nil)
	if unset != 8 || set != 3 || p.Err() != nil {
		t.Errorf("got %d and %d, error %v", unset, set, p.Err())
	}
}

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	var p Problems
	limit, timeout := -1, -time.Second
	Default(&p, "Limit", &limit, 8)
	Default(&p, "Timeout", &timeout, time.Minute)
	p.Add(io.EOF)
	err := p.Err()
	if !errors.Is(err, io.EOF) {
		t.Fatalf("error %v lost the one that was added", err)
	}
	for _, want := range []string{"Limit is -1", "Timeout is -1s"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("error %q lacks %q", err, want)
		}
	}
}
