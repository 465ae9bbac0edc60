package files_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server/files"
)

func TestPipeIsNotOpenedAndAnyNameOnTheDiskIsServed(t *testing.T) {
	r, dir := rig.WithLogs(t), folder(t, map[string]string{"caf\xe9": "Latin-1", `a\b:c?`: "odd"})
	r.Must(syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o644))
	s := start(r, files.Config{Dir: dir})
	s.want("/files/pipe", 404, "")
	s.want("/files/caf%E9", 200, "Latin-1")
	s.want("/files/a%5Cb:c%3F", 200, "odd")
}

func TestNewReleaseWithTheSameSizesAndTimesIsServedWithinASecond(t *testing.T) {
	for _, size := range []int{10, 300 << 10} {
		old, fresh := strings.Repeat("1", size), strings.Repeat("2", size)
		dir := folder(t, map[string]string{"v1/app.js": old, "v2/app.js": fresh, "current": "-> v1", "next": "-> v2"})
		virtual(t, func(r *rig.Rig) {
			for _, release := range []string{"v1", "v2"} {
				r.Must(os.Chtimes(filepath.Join(dir, release, "app.js"), time.Time{}, time.Unix(1, 0)))
			}
			s := start(r, files.Config{Dir: filepath.Join(dir, "current")})
			etag := s.want("/files/app.js", 200, old).Get("ETag")
			r.Must(os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, "current")))
			time.Sleep(time.Second)
			s.want("/files/app.js", 200, fresh, "If-None-Match: "+etag)
		})
	}
}
