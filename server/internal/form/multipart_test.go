package form_test

import (
	"errors"
	"io"
	"mime/multipart"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/internal/form"
)

const whole = "preamble\r\n--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n" +
	"--b\r\nContent-Disposition: form-data; name=f; filename*=utf-8''d%2Fx%00\r\nContent-Type: text/plain\r\n\r\n--bb\r\n--b--"

func contents(t *testing.T, body io.Reader) (all []string, err error) {
	encoding, err := form.EncodingOf("multipart/form-data; boundary=b", "")
	if err != nil {
		t.Fatal(err)
	}
	parts, err := encoding.Stream(body, 1<<20)
	for err == nil {
		var part *form.Part
		part, err = parts.Next()
		if err != nil {
			break
		}
		if strings.ContainsAny(part.FileName, "/\\\x00\r\n") || part.FileName == ".." {
			t.Errorf("a file is named %q", part.FileName)
		}
		var content []byte
		content, err = io.ReadAll(part)
		all = append(all, string(content))
	}
	if errors.Is(err, form.ErrNoMoreParts) {
		return all, nil
	}
	if refusal, ok := errors.AsType[*server.StatusError](err); !ok || refusal.Status/100 != 4 {
		t.Errorf("%v is no client's error", err)
	}
	return nil, err
}

func TestBodyThatIsCutAnywhereNeverLooksWhole(t *testing.T) {
	for _, reader := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
		for end := range len(whole) {
			if got, err := contents(t, reader(strings.NewReader(whole[:end]))); err == nil {
				t.Errorf("%q gave %q", whole[:end], got)
			}
		}
		for _, epilogue := range []string{"", "\r\n", " \r\nmore"} {
			if got, err := contents(t, reader(strings.NewReader(whole+epilogue))); !slices.Equal(got, []string{"1", "--bb"}) {
				t.Errorf("before %q: got %q, %v", epilogue, got, err)
			}
		}
	}
}

func FuzzMultipart(f *testing.F) {
	f.Add(whole)
	f.Add(strings.ReplaceAll(whole, "\r", ""))
	f.Fuzz(func(t *testing.T, body string) {
		got, err := contents(t, strings.NewReader(body))
		if err != nil {
			return
		}
		var want []string
		peer := multipart.NewReader(strings.NewReader(body), "b")
		for part, err := peer.NextPart(); err == nil; part, err = peer.NextPart() {
			content, _ := io.ReadAll(part)
			want = append(want, string(content))
		}
		if !slices.Equal(got, want) || !strings.Contains(body, "--b--") {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
