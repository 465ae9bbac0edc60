package primary

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// site makes releases/v1 and v2, and links given as pairs of name and target.
func site(t *testing.T, links ...string) (root string) {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	err = errors.Join(err, os.MkdirAll(root+"/releases/v1/bin", 0o700), os.Mkdir(root+"/releases/v2", 0o700))
	for i := 0; i < len(links); i += 2 {
		err = errors.Join(err, os.Symlink(links[i+1], root+"/"+links[i]))
	}
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func TestOriginKeepsTheLinkThatTheServiceWasStartedThrough(t *testing.T) {
	root := site(t, "current", "releases/v1", "blue", "releases/v1", "command", "blue/bin/app")
	for _, c := range []struct{ program, named, actual, want string }{
		{"./app", "~/blue", "~/releases/v1", "~/blue"},
		{"./app", "~/releases/v1", "~/releases/v1", "~/releases/v1"},
		{"./app", "", "~/releases/v1/bin", "~/current/bin"},
		{"/usr/bin/app", "", "~/releases/v1", "~/current"},
		{"~/blue/bin/app", "", "~/releases/v1", "~/blue"},
		{"~/blue/app", "", "~/releases/v1/bin", "~/blue/bin"},
		{"~/command", "", "~/releases/v1", "~/blue"},
		{"~/releases/v1/app", "", "~/releases/v1", "~/releases/v1"},
		{"~/current/app", "", "~/releases", "~/releases"},
	} {
		at := strings.NewReplacer("~", root).Replace
		if got := findOrigin(at(c.program), at(c.named), at(c.actual)); got.folder != at(c.want) {
			t.Errorf("%+v: got %s", c, got.folder)
		}
	}
}

func TestOriginDoesNotChooseAmongLinks(t *testing.T) {
	root := site(t, "live", "releases/v1", "previous", "releases/v1")
	o := findOrigin("./app", "", root+"/releases/v1")
	if err := errors.Join(o.check(), os.Remove(root+"/live"), os.Symlink("releases/v2", root+"/live")); err != nil {
		t.Fatal(err)
	}
	if err := o.check(); err == nil || !strings.Contains(err.Error(), "/live has moved") {
		t.Errorf("got %v", err)
	}
}

func TestOriginPassesOverAnotherUsersLink(t *testing.T) {
	root := site(t, "current", "releases/v1")
	if os.Lchown(root+"/current", 65534, 65534) != nil {
		t.Skip("this needs root")
	}
	if got := findOrigin("./app", "", root+"/releases/v1"); got.folder != root+"/releases/v1" {
		t.Errorf("got %s", got.folder)
	}
}
