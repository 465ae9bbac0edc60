package reactor_test

import (
	"io"
	"testing"

	"golang.org/x/sys/unix"
)

func TestCreateFileKeepsExtendedAttributes(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, writeGood("f"))
	if err := unix.Setxattr("f", "user.note", []byte("kept"), 0); err != nil {
		t.Skipf("the file system takes no extended attributes: %v", err)
	}
	mustSave(t, "f", "new", io.EOF)
	wantTree(t, "f=new")
	note := make([]byte, len("kept"))
	if _, err := unix.Getxattr("f", "user.note", note); string(note) != "kept" {
		t.Errorf("the attribute is %q: %v", note, err)
	}
}
