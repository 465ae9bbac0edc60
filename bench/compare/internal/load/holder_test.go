//go:build linux

package load

import (
	"os"
	"strings"
	"sync/atomic"
	"testing"
)

func TestMain(m *testing.M) {
	HoldIfAsked()
	os.Exit(m.Run())
}

func startHolder(t *testing.T, files int) *Holder {
	t.Helper()
	holder, err := StartHolder(t.Context(), files)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(holder.Close)
	return holder
}

func TestHolderCountsOnlyConnectionsThatAnswerAndStay(t *testing.T) {
	second := []string{goodReply, "close", strings.Replace(goodReply, "\r\n", "\r\nConnection: close\r\n", 1), goodReply}
	var asked atomic.Int64
	port := script(t, "/plaintext", func(n int) string {
		if n == 0 {
			return goodReply
		}
		return second[asked.Add(1)-1]
	})
	holder := startHolder(t, 64)
	if err := holder.Hold(IdleSet{Port: port, Path: "/plaintext", Sources: []Source{2, 3}}, len(second)); err != nil {
		t.Fatal(err)
	}
	if count, err := holder.Answering(); err != nil || count != 2 {
		t.Errorf("got %d and %v, want 2", count, err)
	}
}

func TestHolderReportsACrowdThatDoesNotFit(t *testing.T) {
	port := script(t, "/plaintext", func(int) string { return goodReply })
	err := startHolder(t, 32).Hold(IdleSet{Port: port, Path: "/plaintext"}, 32)
	if err == nil || !strings.Contains(err.Error(), "too many open files") {
		t.Errorf("got %v", err)
	}
}
