package files_test

import (
	"math/rand/v2"
	"mime"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server/files"
)

func randomConditions(random *rand.Rand, etag string, modified time.Time) (fields []string) {
	date := func(d time.Duration) string { return modified.Add(d).UTC().Format(http.TimeFormat) }
	tags := []string{etag, "W/" + etag, `"other"`, `"a,b", ` + etag, "*", strings.Trim(etag, `"`)}
	dates := []string{date(0), date(time.Second), date(-time.Second), modified.UTC().Format(time.ANSIC), "yesterday"}
	for _, field := range []struct {
		name   string
		values []string
	}{
		{"If-Match", tags}, {"If-None-Match", tags}, {"If-Modified-Since", dates}, {"If-Unmodified-Since", dates},
		{"If-Range", append(dates[:3:3], tags...)},
		{"Range", []string{"bytes=0-", "bytes=0-0", "bytes=5-200000", "bytes=-7", "bytes=1-2, 9-12", "bytes=0-,0-", "bytes=9-1", "bytes=9999999-", "bytes=x"}},
	} {
		if random.IntN(4) == 0 || field.name == "Range" && random.IntN(3) == 0 {
			fields = append(fields, field.name+": "+field.values[random.IntN(len(field.values))])
		}
	}
	return fields
}

// essence is what a client acts on. The boundary between ranges is random, so it is taken out.
func essence(a answer) []string {
	_, parameters, _ := mime.ParseMediaType(a.header.Get("Content-Type"))
	all := []string{http.StatusText(a.status), a.body}
	for _, name := range []string{"Content-Type", "Content-Range", "Accept-Ranges", "ETag", "Last-Modified"} {
		all = append(all, strings.Join(a.header.Values(name), "|"))
	}
	if a.status < 300 {
		all = append(all, a.header.Get("Content-Length"))
	}
	for i := range all {
		all[i] = strings.ReplaceAll(all[i], parameters["boundary"], "")
	}
	return all
}

func TestRangesAndConditionsAgreeWithFileServer(t *testing.T) {
	names, modified := []string{"empty.txt", "small.css", "large.png"}, time.Unix(1e9, 5e8)
	dir := folder(t, map[string]string{names[0]: "", names[1]: noise(4 << 10), names[2]: noise(300 << 10)})
	peer := http.StripPrefix("/files", http.FileServer(http.Dir(dir)))
	rig.Real(t, func(r *rig.Rig) {
		s, random := start(r, files.Config{Dir: dir}), rand.New(rand.NewPCG(rig.Seed(t), 0))
		for _, name := range names {
			r.Must(os.Chtimes(filepath.Join(dir, name), modified, modified))
			path := "/files/" + name
			etag := s.ask("HEAD", path).header.Get("ETag")
			for _, proto := range protocols {
				s.speak(proto)
				for range 150 {
					method, fields := []string{"GET", "GET", "HEAD"}[random.IntN(3)], randomConditions(random, etag, modified)
					recorder := httptest.NewRecorder()
					recorder.Header().Set("ETag", etag)
					peer.ServeHTTP(recorder, newRequest(method, path, fields...))
					if method == "HEAD" {
						recorder.Body.Reset()
					}
					got := s.ask(method, path, fields...)
					r.Must(got.err)
					want := essence(answer{status: recorder.Code, header: recorder.Header(), body: recorder.Body.String()})
					for i, part := range essence(got) {
						s.equal(strings.Join(append(fields, proto, method, name), "; "), part, want[i])
					}
				}
			}
		}
		s.want("/files/small.css", 200, noise(4<<10), "Range: items=0-1")
	})
}
