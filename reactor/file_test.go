//go:build unix

package reactor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// save pipes text into path. The input then ends with end.
func save(t *scheduler.Task, path, text string, end error) error {
	sink, err := reactor.CreateFile(t, path)
	if err != nil {
		return err
	}
	return backpressure.Pipe(t, backpressure.FromReader(io.MultiReader(strings.NewReader(text), iotest.ErrReader(end)), nil), sink)
}

func mustSave(t *testing.T, path, text string, end error) {
	t.Helper()
	err := onLoop(func(task *scheduler.Task) error { return save(task, path, text, end) })
	if !errors.Is(err, end) && (err != nil || !errors.Is(end, io.EOF)) {
		t.Fatalf("got the error %v, want %v", err, end)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// tree describes everything below the working folder.
func tree(t *testing.T) string {
	t.Helper()
	var all []string
	must(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if to, err := os.Readlink(path); err == nil {
			all = append(all, path+"->"+to)
		} else if entry.Type().IsRegular() {
			text, _ := os.ReadFile(path) // the comparison shows a failure
			all = append(all, path+"="+string(text))
		}
		return err
	}))
	return strings.Join(all, " ")
}

func wantTree(t *testing.T, want string) {
	t.Helper()
	if got := tree(t); got != want {
		t.Fatalf("the folder has %q, want %q", got, want)
	}
}

func writeGood(path string) error { return os.WriteFile(path, []byte("good"), 0o644) }

func TestCreateFileChangesItsTargetOnlyOnSuccess(t *testing.T) {
	long := strings.Repeat("n", 255)
	for name, c := range map[string]struct {
		prepare func() error
		path    string
		want    string // with %[1]s for the new text
	}{
		"a new file":  {func() error { return nil }, "f", "f=%[1]s"},
		"a good file": {func() error { return writeGood("f") }, "f", "f=%[1]s"},
		"a long name": {func() error { return writeGood(long) }, long, long + "=%[1]s"},
		"hard links":  {func() error { return errors.Join(writeGood("f"), os.Link("f", "g")) }, "f", "f=%[1]s g=%[1]s"},
		"relative links": {func() error {
			return errors.Join(os.Mkdir("d", 0o755), writeGood("f"), os.Symlink("../f", "d/l"), os.Symlink("d/l", "m"))
		}, "m", "d/l->../f f=%[1]s m->d/l"},
		"a dangling link": {func() error { return errors.Join(os.Mkdir("d", 0o755), os.Symlink("f", "d/l")) }, "d/l", "d/f=%[1]s d/l->f"},
		"the parent of a linked folder": {func() error {
			return errors.Join(os.MkdirAll("a/b", 0o755), os.Symlink("a/b", "l"), os.Symlink("l/../f", "m"))
		}, "m", "a/f=%[1]s l->a/b m->l/../f"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, c.prepare())
			for _, text := range []string{"longer than before", "short", ""} {
				before := tree(t)
				mustSave(t, c.path, "a fragment", errGaveUp)
				wantTree(t, before)
				mustSave(t, c.path, text, io.EOF)
				wantTree(t, fmt.Sprintf(c.want, text))
			}
		})
	}
}

func TestBrokenUploadLeavesTheGoodFile(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		w.Chdir(w.TempDir())
		w.Must(writeGood("f"))
		upload, peer := w.stream()
		saved := w.task(func(t *scheduler.Task) error {
			sink, err := reactor.CreateFile(t, "f")
			if err != nil {
				return err
			}
			return backpressure.Pipe(t, upload, sink)
		})
		w.send(peer, "a fragment")
		w.Eventually("the fragment is written", func() bool { return strings.Contains(tree(w.T), "=a fragment") })
		w.Reset(peer)
		w.wantErr(rig.Receive(w, saved), syscall.ECONNRESET)
		wantTree(w.T, "f=good")
	})
}

func TestCreateFileLeavesNothingHoweverItsTaskEnds(t *testing.T) {
	type sink = backpressure.Sink[[]byte]
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, end := range map[string]func(*scheduler.Task, sink){
		"forgotten": func(*scheduler.Task, sink) {},
		"a panic":   func(*scheduler.Task, sink) { panic(errGaveUp) },
		"a panic in the pipeline": func(t *scheduler.Task, s sink) {
			_ = backpressure.Pipe(t, backpressure.FromSeq(func(func([]byte) bool) { panic(errGaveUp) }), s)
		},
		"cancelled": func(t *scheduler.Task, s sink) {
			_ = t.With(cancelled, func() error { return backpressure.Pipe(t, backpressure.FromReader(strings.NewReader("x"), nil), s) })
		},
		"a failed Send that was ignored": func(t *scheduler.Task, s sink) {
			_ = t.With(cancelled, func() error { return s.Send(t, []byte("x")) })
			_ = s.End(t, nil)
		},
		"a second End": func(t *scheduler.Task, s sink) {
			_ = s.End(t, errGaveUp)
			_ = s.End(t, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onSockets(t, func(w *world) {
				w.Chdir(w.TempDir())
				w.Must(writeGood("f"))
				sent := make(chan error, 1)
				w.task(func(t *scheduler.Task) error {
					s, err := reactor.CreateFile(t, "f")
					if err == nil {
						err = s.Send(t, []byte("a fragment"))
					}
					defer func() { sent <- err }()
					end(t, s)
					return nil
				})
				w.Must(rig.Receive(w, sent))
				w.stop()
				wantTree(w.T, "f=good")
			})
		})
	}
}

func TestFileSinkCanOutliveTheTaskThatMadeIt(t *testing.T) {
	onSockets(t, func(w *world) {
		w.Chdir(w.TempDir())
		w.Must(writeGood("f"))
		var sink backpressure.Sink[[]byte]
		w.Must(rig.Receive(w, w.task(func(t *scheduler.Task) (err error) {
			if sink, err = reactor.CreateFile(t, "f"); err != nil {
				return err
			}
			return sink.Send(t, []byte("first,"))
		})))
		w.Eventually("the temporary file has no name", func() bool { return tree(w.T) == "f=good" })
		w.Must(rig.Receive(w, w.task(func(t *scheduler.Task) error {
			return errors.Join(sink.Send(t, []byte("second")), sink.End(t, nil), sink.End(t, errGaveUp))
		})))
		wantTree(w.T, "f=first,second")
	})
}

func TestCreateFileKeepsModeAndOwnerAndReplacesAtomically(t *testing.T) {
	t.Chdir(t.TempDir())
	defer syscall.Umask(syscall.Umask(0o027))
	describe := func(path string) string {
		info, err := os.Stat(path)
		must(t, err)
		stat := info.Sys().(*syscall.Stat_t)
		return fmt.Sprint(info.Mode(), stat.Uid, stat.Gid)
	}
	must(t, os.WriteFile("model", nil, 0o666))
	mustSave(t, "f", "good", io.EOF)
	if got, want := describe("f"), describe("model"); got != want {
		t.Errorf("a new file is %s, want %s", got, want)
	}
	_ = os.Chown("f", nobody, nobody) // only root may
	for _, mode := range []fs.FileMode{0o600, 0o666, 0o755} {
		must(t, writeGood("f"), os.Chmod("f", mode))
		reader, err := os.Open("f")
		must(t, err)
		want := describe("f")
		mustSave(t, "f", "new", io.EOF)
		old, err := io.ReadAll(reader)
		must(t, err, reader.Close())
		if got := describe("f"); got != want || string(old) != "good" {
			t.Errorf("the file is %s, want %s; its reader got %q", got, want, old)
		}
	}
}

func TestCreateFileFailsAtOnceAsOSCreateDoes(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, writeGood("f"), os.Mkdir("d", 0o755), os.Symlink("loop", "loop"), os.Symlink("missing/f", "lost"))
	before := tree(t)
	for _, path := range []string{"", ".", "d", "new/", "f/", "f/x", "missing/f", "loop", "lost", strings.Repeat("n", 256)} {
		_, want := os.Create(path)
		got := onLoop(func(task *scheduler.Task) error {
			_, err := reactor.CreateFile(task, path)
			return err
		})
		named, ok := errors.AsType[*fs.PathError](got)
		if !ok || named.Path != path || !strings.HasSuffix(path, "/") && got.Error() != want.Error() {
			t.Errorf("%q: got %v, want %v", path, got, want)
		}
	}
	wantTree(t, before)
}

// nobody is a user without privileges.
const nobody = 65534

// saveRole's arguments are a path, "whole" or else a fragment, and anything to give up root's privileges.
func saveRole(args []string) error {
	if os.Getuid() == 0 && len(args) > 2 {
		if err := errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody)); err != nil {
			return err
		}
	}
	end := errGaveUp
	if args[1] == "whole" {
		end = io.EOF
	}
	return onLoop(func(t *scheduler.Task) error { return save(t, args[0], args[1], end) })
}

func TestCreateFileWithoutPrivileges(t *testing.T) {
	for name, c := range map[string]struct {
		folder, file fs.FileMode
		want         string
	}{
		"a read-only file":         {0o777, 0o444, "f=good"},
		"a read-only folder":       {0o555, 0o666, "f=whole"},
		"a file that is another's": {0o777, 0o666, "f=whole"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, writeGood("f"), os.Chmod("f", c.file), os.Chmod(".", c.folder))
			defer func() { must(t, os.Chmod(".", 0o700)) }()
			for _, step := range [][2]string{{"a fragment", "f=good"}, {"whole", c.want}} {
				cmd := role("save", "f", step[0], "unprivileged")
				cmd.Env = append(cmd.Env, "TMPDIR=/tmp")
				said, _ := cmd.CombinedOutput() // the folder shows the result
				wantTree(t, step[1])
				if denied := strings.Contains(string(said), "open f: permission denied"); denied != (c.file == 0o444) {
					t.Errorf("it said %q", said)
				}
			}
			info, err := os.Stat("f")
			must(t, err)
			if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Getuid() {
				t.Errorf("the owner became %d", owner)
			}
		})
	}
}

func TestCreateFileWritesDirectlyToWhatIsNoRegularFile(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, syscall.Mkfifo("pipe", 0o600), os.Symlink("pipe", "link"))
	pipe, err := os.OpenFile("pipe", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer pipe.Close()
	mustSave(t, "link", "piped", io.EOF)
	if got, err := io.ReadAll(pipe); string(got) != "piped" {
		t.Fatalf("the pipe gave %q, %v", got, err)
	}

	log, err := os.Create("log")
	must(t, err)
	defer log.Close()
	cmd := role("save", "/dev/stdout", "whole")
	cmd.Stdout = log
	must(t, cmd.Run())
	if got, err := io.ReadAll(io.NewSectionReader(log, 0, 100)); string(got) != "whole" {
		t.Errorf("the file that was the standard output has %q, %v", got, err)
	}
	wantTree(t, "link->pipe log=whole")
}

func TestOnlyRegularFilesUseThePoolForFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, writeGood("f"))
	calls := func() (n int64) {
		for _, stats := range scheduler.OffloadStats() {
			if stats.Pool == "files" {
				n += stats.Running.Entered
			}
		}
		return n
	}
	drain := func(t *scheduler.Task, from backpressure.Source[[]byte]) error {
		return backpressure.Pipe(t, from, backpressure.FromWriter(io.Discard, nil))
	}
	regular, err := os.Open("f")
	created, createErr := os.Create("g")
	reads, writes, pipeErr := os.Pipe()
	must(t, err, createErr, pipeErr)
	send := func(t *scheduler.Task, to *os.File) error {
		return backpressure.Pipe(t, backpressure.FromReader(strings.NewReader("x"), nil), backpressure.FromWriter(to, nil))
	}
	for _, c := range []struct {
		name string
		use  func(*scheduler.Task) error
		want int64
	}{
		{"OpenFile", func(t *scheduler.Task) error {
			source, err := reactor.OpenFile(t, "f")
			return errors.Join(err, drain(t, source))
		}, 3},
		{"CreateFile", func(t *scheduler.Task) error { return save(t, "f", "new", io.EOF) }, 3},
		{"FromReader", func(t *scheduler.Task) error { return drain(t, backpressure.FromReader(regular, nil)) }, 2},
		{"FromWriter", func(t *scheduler.Task) error { return send(t, created) }, 1},
		{"a pipe", func(t *scheduler.Task) error {
			return errors.Join(send(t, writes), drain(t, backpressure.FromReader(reads, nil)))
		}, 0},
	} {
		before := calls()
		must(t, onLoop(c.use))
		if got := calls() - before; got != c.want {
			t.Errorf("%s made %d calls on the pool, want %d", c.name, got, c.want)
		}
	}
}
