package observe_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/internal/testing/rig"
)

const (
	manualPath = "../docs/metrics.md"
	rulesPath  = "../examples/alerts/rota.rules.yml"
	casesPath  = "../examples/alerts/rota.rules.test.yml"
)

func findAll(t testing.TB, pattern, path string) [][]string {
	t.Helper()
	text, err := os.ReadFile(path)
	found := regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1)
	if len(found) == 0 {
		t.Fatalf("%s has no %s: %v", path, pattern, err)
	}
	return found
}

type documented struct{ name, kind, labels string }

func documentedMetrics(t testing.TB) (all []documented) {
	for _, row := range findAll(t, "(?m)^\\| `(rota_\\w+)` \\| (\\w+) \\| ([^|]*) \\|", manualPath) {
		all = append(all, documented{row[1], row[2], strings.ReplaceAll(row[3], " ", "")})
	}
	return all
}

func TestTheManualListsEveryMetricWithItsLabels(t *testing.T) {
	_, admin := unstarted(t)
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		admin.Collector().Describe(descriptions)
	}()
	var defined, listed []string
	parts := regexp.MustCompile(`.*fqName: "(\w+)".*variableLabels: (\{.*\})\}`)
	for d := range descriptions {
		defined = append(defined, parts.ReplaceAllString(d.String(), "$1$2"))
	}
	for _, m := range documentedMetrics(t) {
		listed = append(listed, fmt.Sprintf("%s{%s}", m.name, m.labels))
	}
	slices.Sort(defined)
	if slices.Sort(listed); !slices.Equal(defined, listed) {
		t.Errorf("defined: %v\nlisted:  %v", defined, listed)
	}
}

func TestQueriesAndAlertsNameOnlyMetricsThatExist(t *testing.T) {
	var series []string
	for _, m := range documentedMetrics(t) {
		if series = append(series, m.name); m.kind == "histogram" {
			series = append(series, m.name+"_bucket", m.name+"_sum", m.name+"_count")
		}
	}
	for _, path := range []string{manualPath, rulesPath, casesPath} {
		for _, name := range findAll(t, `\brota_\w+`, path) {
			if !slices.Contains(series, name[0]) {
				t.Errorf("%s names %s", path, name[0])
			}
		}
	}
}

func TestPromtoolAcceptsTheAlertsAndEachIsTested(t *testing.T) {
	t.Parallel()
	for _, alert := range findAll(t, `alert: (\w+)`, rulesPath) {
		findAll(t, `alertname="`+alert[1]+`"`, casesPath)
		findAll(t, "`"+alert[1]+"`", manualPath)
	}
	for _, args := range [][]string{{"check", "rules", rulesPath}, {"test", "rules", casesPath}} {
		if out, err := exec.Command(rig.Program(t, "promtool"), args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}
