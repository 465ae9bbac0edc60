package bench_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

func save(t *testing.T, r bench.Result) []byte {
	t.Helper()
	text, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestAResultIsReadAsItWasSaved(t *testing.T) {
	want := run(t, bench.Config{URL: serveHTTP(t, hello), Connections: 2, Rate: 1000, Duration: 50 * time.Millisecond})
	if got, err := bench.ReadResult(bytes.NewReader(save(t, want))); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestAResultHoldsNoSecret(t *testing.T) {
	const secret = "hunter2"
	host := strings.TrimPrefix(serveHTTP(t, hello), "http://")
	r := run(t, bench.Config{
		URL:    "http://" + secret + ":" + secret + "@" + host + "/?API_Key=" + secret + "&page=2&access_token=" + secret + "#" + secret,
		Header: http.Header{"proxy-authorization": {secret}, "Cookie": {secret}}, Body: []byte(secret), Connections: 1, Requests: 1,
	})
	text := string(save(t, r))
	if strings.Contains(text, secret) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(secret[:6]))) {
		t.Errorf("it is in %s", text)
	}
	if s := r.Settings; s.URL != "http://"+host+"/?API_Key=REDACTED&page=2&access_token=REDACTED" || strings.Join(s.HeaderNames, " ") != "Cookie Proxy-Authorization" {
		t.Errorf("the settings are %+v", s)
	}
}

// leaves yields the path and text of every number, string and boolean in a JSON value.
func leaves(path string, value json.RawMessage, yield func(path, text string)) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch {
	case json.Unmarshal(value, &object) == nil:
		for name, field := range object {
			leaves(path+"."+name, field, yield)
		}
	case json.Unmarshal(value, &list) == nil:
		for _, element := range list {
			path += "+"
			leaves(path, element, yield)
		}
	default:
		yield(path, string(value))
	}
}

// People keep their results. Never change this file: a new version of the format gets another.
func TestVersion1StillOpens(t *testing.T) {
	golden, err := os.ReadFile("testdata/version1.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := bench.ReadResult(bytes.NewReader(golden))
	if err != nil {
		t.Fatal(err)
	}
	kept := map[string]string{}
	leaves("", save(t, r), func(path, text string) { kept[path] = text })
	leaves("", golden, func(path, text string) {
		if kept[path] != text {
			t.Errorf("%s was %s, and is read as %q", path, text, kept[path])
		}
	})
	if r.RequestsPerSecond != 80 || r.Counts.Refusals != 1 || r.Errors[bench.CauseClosed] != 1 || len(r.Sweep.Steps) != 1 {
		t.Errorf("it was read as %+v", r)
	}
}

func TestWhatIsNotAResultIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                      "it is empty",
		"Requests/sec: 5":       "not a saved benchmark result",
		`{"format_version": 1`:  "unexpected EOF",
		`[1]`:                   "no format_version",
		`{"name": "package"}`:   "no format_version",
		`{"format_version": 1}`: "no requests_per_second",
		`{"format_version": 1, "requests_per_second": null}`:   "no requests_per_second",
		`{"format_version": 2, "requests_per_second": "many"}`: "format version 2",
		`{"format_version": 1, "requests_per_second": "many"}`: "requests_per_second",
		`{"format_version": 1, "requests_per_second": 1} {}`:   "more follows",
	} {
		if _, err := bench.ReadResult(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestFieldsThatWereAddedLaterAreIgnored(t *testing.T) {
	if r, err := bench.ReadResult(strings.NewReader(`{"format_version": 1, "requests_per_second": 5, "new": []}`)); err != nil || r.RequestsPerSecond != 5 {
		t.Errorf("got %+v and %v", r, err)
	}
}
