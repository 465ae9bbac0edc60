package observe_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
)

// flood pipelines n requests, whose paths have the numbers from first on.
func (w *wire) flood(format string, first, n int) {
	w.r.Helper()
	var requests strings.Builder
	for i := range n {
		requests.WriteString(getOf(fmt.Sprintf(format, first+i)))
	}
	w.send(requests.String())
	for range n {
		w.reply()
	}
}

func (all samples) values(selector, label string) map[string]bool {
	found, pattern := map[string]bool{}, regexp.MustCompile(label+`="([^"]*)"`)
	for series := range all.match(selector) {
		found[pattern.FindStringSubmatch(series)[1]] = true
	}
	return found
}

func TestLabelsAreBoundedAcrossWorkersAndReloads(t *testing.T) {
	inBothModes(t, func(s *service) {
		const names, paths, statuses = 140, 500, 20
		rounds := 0
		for generation := range 2 {
			if generation > 0 && s.mode == cluster.ProcessMode {
				s.order(controlsock.Reload, 0)
			}
			workers, _ := s.dialBoth()
			for _, c := range workers {
				c.flood("/missing/%d", rounds*paths, paths)
				c.flood("/status/%d", 600+rounds*statuses, statuses)
				c.flood("/status/%d", 500, 1)
				c.flood("/call/%d", rounds*names, names)
				if rounds++; rounds == 1 {
					s.scrape() // the names that come first keep their labels
				}
				c.flood("/pattern?is=%d", rounds*names, names)
			}
		}
		all := s.awaitAtLeast("rota_pool_calls_total", float64(rounds*names)) // a scrape goes on without a worker that is slow to report
		for _, bound := range []struct {
			selector, label string
			most            int
		}{
			{"rota_http_requests_total", "route", 256 + 2},
			{`rota_http_requests_total{route="/status/{code}"}`, "status", 16 + 2},
			{"rota_pool_calls_total", "call", 256 + 1},
			{"rota_semaphore_granted_total", "semaphore", 256 + 1},
		} {
			if got := all.values(bound.selector, bound.label); len(got) > bound.most || !got["other"] {
				s.Errorf("%s has %d values, want at most %d, with \"other\"", bound.label, len(got), bound.most)
			}
		}
		all.want(s, map[string]float64{
			`rota_http_requests_total{route="none",status="404"}`: float64(rounds * paths),
			`rota_http_requests_total{route="/status/{code}"}`:    float64(rounds * (statuses + 1)),
			`rota_http_requests_total{status="500"}`:              float64(rounds),
			"rota_pool_calls_total":                               float64(rounds * names),
			"rota_http_requests_total":                            all.sum("rota_worker_requests_total"),
		})
	})
}

func TestOddNamesMakeValidLabels(t *testing.T) {
	inBothModes(t, func(s *service) {
		long := strings.Repeat("x", 199)
		want := map[string]float64{}
		for name, label := range map[string]string{
			"bad\xff\xfebytes": "bad?bytes", "\"quoted\"\n\\": `\"quoted\"\n\\`, long + "é" + long: long + "?", long + "y" + long: long + "y",
		} {
			s.get(s.url("/pattern?is="+url.QueryEscape(name)), http.StatusOK)
			s.get(s.url("/call/"+url.PathEscape(name)), http.StatusOK)
			want[`rota_http_requests_total{route="`+label+`"}`], want[`rota_pool_calls_total{call="`+label+`"}`] = 1, 1
		}
		text, parser := s.get(s.adminURL+"/metrics", http.StatusOK), expfmt.NewTextParser(model.LegacyValidation)
		_, err := parser.TextToMetricFamilies(strings.NewReader(text))
		s.Must(err)
		parseSamples(text).want(s, want)
	})
}
