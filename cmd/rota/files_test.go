package main

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

func TestFilesFlagServesAFolder(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "a b.txt"), []byte("text"), 0o600); err != nil {
		t.Fatal(err)
	}
	p := startDemo(t, "--files", dir)
	if got := p.get("/files/a%20b.txt"); got.status != http.StatusOK || got.body != "text" {
		t.Errorf("got %d %q", got.status, got.body)
	}
	if got := p.request("GET", "/files/absent", ""); got.status != http.StatusNotFound {
		t.Errorf("a missing file got %d", got.status)
	}
}
