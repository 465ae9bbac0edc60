package server_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

const (
	urlEncodedType = "application/x-www-form-urlencoded"
	multipartType  = "multipart/form-data; boundary=b"
	lastBoundary   = "--b--\r\n"
)

func formPost(path, contentType, body string) string {
	return httpHead("POST "+path, "Content-Type: "+contentType, httpLength(len(body))) + body
}

func formPart(disposition, content string) string {
	return "--b\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + content + "\r\n"
}

func echoForm(w *server.Response, r *server.Request) error {
	values, err := r.ReadForm()
	if err != nil {
		return err
	}
	return w.Text(200, fmt.Sprintf("%q", values))
}

// saveUploads answers with each field's text, and each file's name.
func saveUploads(dir string) server.HandlerFunc {
	save := func(r *server.Request, part *server.Part) error {
		file, err := reactor.CreateFile(r.Task(), filepath.Join(dir, part.FileName))
		if err != nil {
			return err
		}
		return backpressure.Pipe(r.Task(), part.Source(), file)
	}
	return func(w *server.Response, r *server.Request) error {
		var seen []string
		for part, err := range r.Parts(4 << 20) {
			if err != nil {
				return err
			}
			text := "<" + part.FileName + ">"
			if part.FileName == "" {
				text, err = part.Text()
			} else {
				err = save(r, part)
			}
			if err != nil {
				return err
			}
			seen = append(seen, part.Name+"="+text)
		}
		return w.Text(200, strings.Join(seen, " "))
	}
}

func wantSaved(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s has %d bytes (%v) with the hash %x, want %d", path, len(got), err, sha256.Sum256(got), len(want))
	}
}

func TestReadFormDecodesBothEncodingsAndExplainsWhatIsWrong(t *testing.T) {
	httpEach(t, server.Config{MaxBodyBytes: 200}, func(s *httpSite) {
		s.handle("/", echoForm)
		c := s.dial(formPost("/?a=query", urlEncodedType+"; charset=UTF-8", "a=1+2&a=%C3%A9&b"))
		c.want(200, `map["a":["1 2" "é"] "b":[""]]`)
		c.send(formPost("/", multipartType, formPart(`name="a"`, "1\r\n2")+lastBoundary)).want(200, `map["a":["1\r\n2"]]`)
		c.send(httpPost("/", "")).want(200, "map[]")
		c.send(formPost("/", urlEncodedType, "a=%zz")).want(400, "bad form: invalid URL escape \"%zz\"\n")
		c.send(formPost("/", multipartType, formPart(`name="a"; filename="x"`, "")+lastBoundary)).want(400, "bad form: the field \"a\" cannot be a file\n")
		s.dial(formPost("/", "application/json", "{}")).want(415, "a form's Content-Type must be "+urlEncodedType+" or multipart/form-data\n")
		s.dial(formPost("/", urlEncodedType, strings.Repeat("a", 201))).want(413, "the request's body is larger than 200 bytes\n")
		s.wantNoFailureLogged()
	})
}

func TestBadUploadsAreExplainedAndLeaveNoFile(t *testing.T) {
	field := formPart(`name="a"`, "1")
	httpEach(t, server.Config{MaxBodyBytes: 2000}, func(s *httpSite) {
		dir := s.TempDir()
		s.handle("/", saveUploads(dir))
		for _, c := range []struct {
			body   string
			status int
			text   string
		}{
			{"", 400, "bad form: it ends before its closing boundary"},
			{field + "--b\r\n", 400, "bad form: it ends before its closing boundary"},
			{formPart(`name="f"; filename="cut"`, "half"), 400, "bad form: it ends before its closing boundary"},
			{formPart(`other="a"`, "") + lastBoundary, 400, "bad form: part 1 has no Content-Disposition with a name"},
			{formPart(`name="f"; filename="a/.."`, "") + lastBoundary, 400, `bad form: "a/.." is not a file's name`},
			{strings.Repeat(field, 1001) + lastBoundary, 413, "the form has more than 1000 parts"},
			{strings.Repeat(formPart(`name="a"`, strings.Repeat("x", 900)), 3) + lastBoundary, 413, "the form's text is larger than 2000 bytes"},
			{formPart(`name="`+strings.Repeat("n", 30<<10)+`"`, "") + lastBoundary, 413, "a part's header, or the text around the parts, is larger than 16384 bytes"},
		} {
			s.dial(formPost("/", multipartType, c.body)).want(c.status, c.text+"\n")
		}
		s.dial(formPost("/", "multipart/form-data", "x")).want(400, "bad form: its Content-Type has no boundary\n")
		s.dial(formPost("/", urlEncodedType, "x")).want(415, "an upload's Content-Type must be multipart/form-data\n")
		s.dial(httpHead("POST /", "Content-Type: "+multipartType, httpLength(5<<20), "Expect: 100-continue")).want(413, "the request's body is larger than 4194304 bytes\n")
		left, err := os.ReadDir(dir)
		s.Must(err)
		s.equal("files", len(left), 0)
		s.wantNoFailureLogged()
	})
}

func TestPartsArriveBeforeTheBodyEndsAndAChunkedOneIsBounded(t *testing.T) {
	chunk := func(text string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(text), text) }
	httpEach(t, server.Config{}, func(s *httpSite) {
		names := make(chan string, 2)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			var first *server.Part
			for part, err := range r.Parts(1000) {
				if err != nil {
					return err
				}
				if first == nil {
					first = part
				}
				names <- part.FileName
			}
			_, err := io.ReadAll(first)
			return w.Text(200, fmt.Sprint(err))
		})
		begin := httpHead("POST /", "Content-Type: "+multipartType, "Transfer-Encoding: chunked") + chunk(formPart(`name="f"; filename="C:\dir\a.txt"`, "unread"))
		c := s.dial(begin)
		s.equal("the name", rig.Receive(s, names), "a.txt")
		c.send(chunk(lastBoundary)+chunk("")).want(200, "server: a part was read after the loop over the parts had moved on")
		c.send(begin+chunk(strings.Repeat("x", 1000))).want(413, "the request's body is larger than 1000 bytes\n")
	})
}

func TestUploadFromCurl(t *testing.T) {
	curl, dir, content := rig.Program(t, "curl"), t.TempDir(), strings.Repeat("\x00\xff\r\n--", 400_000)
	source := filepath.Join(t.TempDir(), "é b.bin")
	if err := os.WriteFile(source, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, site := range []*servertest.Site{servertest.HTTP(t, saveUploads(dir)), servertest.HTTPS(t, saveUploads(dir))} {
		got := rig.Start(t, exec.Command(curl, "-sSk", "--noproxy", "*", "-F", "a=1", "-F", "f=@"+source, "-F", "g=@"+source+";filename=../up", "-F", "z=", site.URL,
			"--next", "-sSk", "--noproxy", "*", "-F", "f=@"+source, "-F", "z=2", site.URL)).Output()
		if want := "the request's body is larger than 4194304 bytes\nf=<é b.bin> z=2"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		wantSaved(t, filepath.Join(dir, "é b.bin"), content)
		os.Remove(filepath.Join(dir, "é b.bin"))
	}
}

func TestFormsFromABrowser(t *testing.T) {
	dir, mux := t.TempDir(), server.NewMux()
	mux.Handle("POST /form", echoForm)
	mux.Handle("POST /upload", saveUploads(dir))
	mux.Handle("GET /", func(w *server.Response, _ *server.Request) error {
		return w.Bytes(200, "text/html; charset=utf-8", []byte(`<form method=post><input name=é value="a&b c"><input type=file name=f><input type=file name=none></form>`))
	})
	site, chromium := servertest.HTTP(t, mux), browser.Start(t)
	const choose = `const chosen = new DataTransfer(); chosen.items.add(new File(["\r\n--".repeat(1e5)], '日本 "x";.txt')); form.f.files = chosen.files;`
	for _, c := range []struct{ script, want string }{
		{`form.action = "/form";`, `map["f":[""] "none":[""] "é":["a&b c"]]`},
		{`form.action = "/form"; form.enctype = "multipart/form-data";`, `map["f":[""] "none":[""] "é":["a&b c"]]`},
		{`form.action = "/upload"; form.enctype = "multipart/form-data";` + choose, "é=a&b c f=<日本 %22x%22;.txt> none="},
	} {
		window := chromium.Open(t, site.URL)
		window.Await(`String(document.forms.length)`, "1")
		window.Evaluate(`const form = document.forms[0];` + c.script + `
			const frame = document.body.appendChild(document.createElement("iframe"));
			frame.contentWindow.name = form.target = "reply"; form.submit(); ""`)
		window.Await(`frames[0].document.body?.textContent ?? ""`, c.want)
	}
	wantSaved(t, filepath.Join(dir, "日本 %22x%22;.txt"), strings.Repeat("\r\n--", 1e5))
}
