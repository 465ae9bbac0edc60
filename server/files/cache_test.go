package files_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/files"
)

func TestChangeIsServedWithinASecond(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		dir := r.TempDir()
		s, path := start(r, files.Config{Dir: dir}), filepath.Join(dir, "file")
		s.want("/files/file", 404, "")
		for _, content := range []string{"one", "two", noise(300 << 10), noise(400 << 10), "small again"} {
			r.Must(os.WriteFile(path, []byte(content), 0o644))
			time.Sleep(time.Second)
			s.want("/files/file", 200, content)
		}
		r.Must(os.Remove(path))
		time.Sleep(time.Second)
		s.want("/files/file", 404, "")
	})
}

func TestLargeFileThatHasJustChangedIsSentUnderItsOwnETag(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		dir, fresh := folder(r, map[string]string{"file": noise(300 << 10)}), "new"+noise(300<<10)
		s := start(r, files.Config{Dir: dir})
		etag := s.ask("HEAD", "/files/file").header.Get("ETag")
		r.Must(os.WriteFile(filepath.Join(dir, "file"), []byte(fresh), 0o644))
		s.want("/files/file", 200, fresh, "Range: bytes=1000-", "If-Range: "+etag)
	})
}

func TestPlainFileIsSentAtOnceWhenItsLargeSiblingIsRemoved(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		dir := folder(r, map[string]string{"a.js": "plain"})
		sibling, packed := filepath.Join(dir, "a.js.gz"), noise(300<<10)
		r.Must(os.WriteFile(sibling, []byte(packed), 0o644))
		s := start(r, files.Config{Dir: dir})
		s.want("/files/a.js", 200, packed, "Accept-Encoding: gzip")
		r.Must(os.Remove(sibling))
		s.equal("coding", s.want("/files/a.js", 200, "plain", "Accept-Encoding: gzip").Get("Content-Encoding"), "")
	})
}

// watchedFS calls opened before each Open, and counts the bytes that are read and the files that are open.
type watchedFS struct {
	files      fstest.MapFS
	opened     func(name string)
	read, open atomic.Int64
	failAfter  int64 // bytes, unless it is 0
}

func (w *watchedFS) Stat(name string) (fs.FileInfo, error) { return w.files.Stat(name) }

func (w *watchedFS) Open(name string) (fs.File, error) {
	if w.opened != nil {
		w.opened(name)
	}
	file, err := w.files.Open(name)
	if err == nil {
		w.open.Add(1)
	}
	return watchedFile{file, w}, err
}

type watchedFile struct {
	fs.File
	fs *watchedFS
}

func (f watchedFile) Read(p []byte) (int, error) {
	if f.fs.failAfter > 0 && f.fs.read.Load() > f.fs.failAfter {
		return 0, io.ErrNoProgress
	}
	n, err := f.File.Read(p)
	f.fs.read.Add(int64(n))
	return n, err
}

func (f watchedFile) Close() error {
	f.fs.open.Add(-1)
	return f.File.Close()
}

func TestSlowDiskDelaysOnlyItsOwnRequestsAndIsAskedOnce(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		var opens atomic.Int64
		disk := make(chan struct{})
		s := start(r, files.Config{FS: &watchedFS{
			files: fstest.MapFS{"slow": {Data: []byte("slow")}, "quick": {Data: []byte("quick")}},
			opened: func(name string) {
				if name == "slow" {
					opens.Add(1)
					<-disk
				}
			},
		}})
		var clients sync.WaitGroup
		for range 100 {
			clients.Go(func() { s.want("/files/slow", 200, "slow") })
		}
		time.Sleep(100 * time.Millisecond)
		s.want("/files/quick", 200, "quick")
		close(disk)
		clients.Wait()
		s.want("/files/slow", 200, "slow")
		s.equal("opens", opens.Load(), 1)
	})
}

func TestOneRequestsTimeoutDoesNotFailThoseThatShareItsRead(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		disk := &watchedFS{files: fstest.MapFS{"file": {Data: []byte("x")}}, opened: func(string) { time.Sleep(time.Second) }}
		s := start(r, files.Config{FS: disk}, func(mux *server.Mux, static *files.Handler) {
			mux.With(server.Timeout(100*time.Millisecond)).Handle("/hasty/", static.Serve)
		})
		var hasty sync.WaitGroup
		hasty.Go(func() { s.want("/hasty/file", 503, "") })
		time.Sleep(10 * time.Millisecond)
		s.want("/files/file", 200, "x")
		hasty.Wait()
	})
}

func TestCacheCountsInTheBudgetKeepsToItsShareAndEmptiesWhenIdle(t *testing.T) {
	const limit = 16 << 20
	if err := backpressure.SetMemoryBudget(limit); err != nil {
		t.Fatal(err)
	}
	defer backpressure.SetMemoryBudget(0) //nolint:errcheck // 0 is valid
	virtual(t, func(r *rig.Rig) {
		disk, content := fstest.MapFS{}, noise(100<<10)
		for i := range 60 {
			disk[fmt.Sprint(i)] = &fstest.MapFile{Data: []byte(content)}
		}
		s := start(r, files.Config{FS: disk})
		for name := range disk {
			s.want("/files/"+name, 200, content)
		}
		synctest.Wait()
		if used, _ := backpressure.MemoryUse(); used < limit/16 || used > limit/8 {
			t.Errorf("it counts %d bytes", used)
		}
		time.Sleep(12 * time.Second)
		used, _ := backpressure.MemoryUse()
		s.equal("bytes counted when idle", used, 0)
	})
}

func largeDisk() *watchedFS {
	return &watchedFS{files: fstest.MapFS{"large": {Data: make([]byte, 64<<20), ModTime: time.Unix(1e9, 0)}}}
}

func TestLargeFileIsReadAtItsClientsPaceAndClosedWhenThatLeaves(t *testing.T) {
	for _, proto := range protocols {
		virtual(t, func(r *rig.Rig) {
			disk := largeDisk()
			s := start(r, files.Config{FS: disk})
			s.speak(proto)
			response, err := s.client.Do(newRequest("GET", "/files/large"))
			r.Must(err)
			time.Sleep(5 * time.Second)
			if read := disk.read.Load(); read > 6<<20 { // the client's window is 4 MiB
				t.Errorf("%s: it read %d bytes", proto, read)
			}
			response.Body.Close()
			r.Eventually("the file is closed", func() bool { return disk.open.Load() == 0 })
		})
	}
}

func TestDiskErrorCutsTheReplyAndIsLogged(t *testing.T) {
	for _, proto := range protocols {
		disk := largeDisk()
		disk.failAfter = 1 << 20
		s := start(rig.WithLogs(t), files.Config{FS: disk})
		s.speak(proto)
		if got := s.ask("GET", "/files/large"); got.err == nil {
			t.Errorf("%s: %d bytes look whole", proto, len(got.body))
		}
		s.AwaitLog("send large: " + io.ErrNoProgress.Error())
	}
}
