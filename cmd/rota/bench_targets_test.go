package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/rota/rota/bench"
)

const sampleTargets = `# A shop's traffic
GET http://shop.test/
GET http://shop.test/search?q=a#b HTTP/1.1

POST http://shop.test/orders
# the next is needed
content-type : application/json
X-Tag: a
X-Tag:b:c
@ order.json
DELETE	:8080/orders/1
Authorization: Bearer abc
HEAD shop.test/
`

func nameAsBody(name string) ([]byte, error) { return []byte(name), nil }

func TestTargetsAreReadHoweverTheyWereSaved(t *testing.T) {
	want := []bench.Target{
		{Method: "GET", URL: "http://shop.test/", Header: http.Header{}},
		{Method: "GET", URL: "http://shop.test/search?q=a#b", Header: http.Header{}},
		{Method: "POST", URL: "http://shop.test/orders", Header: http.Header{"Content-Type": {"application/json"}, "X-Tag": {"a", "b:c"}}, Body: []byte("order.json")},
		{Method: "DELETE", URL: ":8080/orders/1", Header: http.Header{"Authorization": {"Bearer abc"}}},
		{Method: "HEAD", URL: "shop.test/", Header: http.Header{}},
	}
	texts := []string{sampleTargets, strings.TrimSpace(sampleTargets), strings.ReplaceAll(sampleTargets, "\n", " \r\n\t")}
	for _, encode := range windowsEncodings {
		texts = append(texts, encode(sampleTargets))
	}
	for _, text := range texts {
		if got, err := parseTargets(strings.NewReader(text), nameAsBody); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
}

func TestAMistakeInTargetsIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n":                        "it has no request",
		"http://a/":                          "line 1: a URL needs its method",
		"GET http://a/\nhttp://a/b":          "line 2: a URL needs its method",
		"GET http://a/\nlocalhost:80/b":      "line 2: a URL needs its method",
		"GET http://a/\n127.0.0.1:80/b":      "line 2: a URL needs its method",
		"GET http://a/\nshop.test:80":        "line 2: a URL needs its method",
		"GET http://a/\napi:8080/b":          "line 2: a URL needs its method",
		`GET "http://a/"`:                    "line 1: write the URL without quotes",
		"GET /path":                          "line 1: write the whole URL",
		"GET http://a/b c":                   "line 1: write 'METHOD URL' with no space",
		"GET http://a/\n\nCookie: hunter2":   "line 3: headers and then",
		"POST http://a/\n@one\n@two":         "line 3: headers and then",
		"POST http://a/\n@":                  "line 2: name the body's file",
		"POST http://a/\n\n{\"hunter2\": 1}": "line 3: JSON is not read",
		"# old Mac\rGET http://a/\r":         "line 1: it has a NUL or a lone carriage return",
		strings.Repeat("a", 2<<20):           "line 1 is longer",
	} {
		_, err := parseTargets(strings.NewReader(text), nameAsBody)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzTargetsReadTheSameWhenWrittenAgain(f *testing.F) {
	f.Add(sampleTargets)
	f.Add("GET \v HTTP/1.1\nGET\u00a0http://a/")
	f.Add(windowsEncodings["UTF-16"](sampleTargets))
	f.Fuzz(func(t *testing.T, text string) {
		first, err := parseTargets(strings.NewReader(text), nameAsBody)
		if err != nil {
			return
		}
		var again strings.Builder
		for _, target := range first {
			fmt.Fprintln(&again, target.Method, target.URL)
			must(t, target.Header.Write(&again))
			if target.Body != nil {
				fmt.Fprintf(&again, "@%s\n", target.Body)
			}
		}
		if second, err := parseTargets(strings.NewReader(again.String()), nameAsBody); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v became %+v, %v", first, second, err)
		}
	})
}

func TestBenchReportsEachTargetApartInEachForm(t *testing.T) {
	t.Chdir(t.TempDir())
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the comparison
		switch r.Method + " " + r.URL.Path + " " + r.Header.Get("X-Who") + " " + string(body) {
		case "GET / flag ":
		case "POST /orders file an order":
			w.WriteHeader(http.StatusCreated)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	must(t, os.Mkdir("load", 0o700))
	writeFile(t, "load/order", "an order")
	writeFile(t, "load/targets", strings.ReplaceAll("GET URL/\nPOST URL/orders\nX-Who: file\n@order\n\nGET URL/gone?q=<b>&token=hunter2\n", "URL", url))
	p := startBench(t, "-n", "30", "--targets", "load/targets", "-H", "X-Who: flag", "--save", "run.json", "--html", "run.html")
	p.wantExit(0)
	wantPhrases(t, p.Output(), "3 targets on "+url, "Other statuses 10", "GET / (200)", "POST /orders (201)", "3 10 0/s 100% - - - GET /gone")
	page, saved := readFile(t, "run.html"), readFile(t, "run.json")
	wantPhrases(t, page, "POST /orders (201)", "GET /gone?q=&lt;b&gt;")
	if got := parseResult(t, saved).Targets; len(got) != 3 || got[1].Statuses[201] != 10 || got[1].BodyBytes != 8 || got[2].Counts.OtherStatuses != 10 {
		t.Errorf("saved %+v", got)
	}
	if strings.Contains(p.Output()+page+saved, "hunter2") {
		t.Error("a report holds the token")
	}

	startBench(t, "--targets", "load/targets", "--save", "load/order").wantExit(1, "would replace a body")
	startBench(t, "--targets", "load/targets", url).wantExit(1, "not both")
	must(t, os.Remove("load/order"))
	startBench(t, "--targets", "load/targets").wantExit(1, "--targets: line 4: open ")
}
