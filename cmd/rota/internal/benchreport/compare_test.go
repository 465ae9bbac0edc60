package benchreport

import (
	"reflect"
	"strings"
	"testing"

	"github.com/rota/rota/bench"
)

func TestComparisonGivesEachChange(t *testing.T) {
	c := Compare(cleanRun(), cleanRunWith(func(r *bench.Result) { r.RequestsPerSecond, r.Latency.P99, r.Counts.Timeouts = 20_000, 6, 12_500 }))
	wantPhrases(t, c.String(), "Successes 25,000/s 20,000/s -20.0%", "Failures 0% 20% -", "p99 4 ms 6 ms +50.0%", "p50 1.75 ms 1.75 ms +0.0%")
	if p99 := c.Figures["p99_ms"]; p99.Old != 4 || p99.New != 6 || *p99.Percent != 50 || c.Figures["failure_share"].Percent != nil {
		t.Errorf("got %+v", c.Figures)
	}
	if strings.Contains(c.String(), "Warning") {
		t.Errorf("the settings are the same:\n%s", c)
	}
}

func TestComparisonNoticesEverySettingThatDiffers(t *testing.T) {
	for field := range reflect.TypeFor[bench.Settings]().Fields() {
		after := cleanRun()
		switch value := reflect.ValueOf(&after.Settings).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.String:
			value.SetString("other")
		case reflect.Bool:
			value.SetBool(true)
		case reflect.Slice:
			value.Set(reflect.ValueOf([]string{"other"}))
		default:
			value.Set(reflect.ValueOf(7).Convert(field.Type))
		}
		if got := Compare(cleanRun(), after).Differences; len(got) != 1 {
			t.Errorf("%s: got %v", field.Name, got)
		}
	}
	wantPhrases(t, Compare(cleanRun(), troubledRun()).String(), "the settings differ", "fixed rate: none, then 40000/s", "Warning, new run: Add connections.")
}

func TestSweepsAreComparedByTheRateThatTheyFound(t *testing.T) {
	after := sweepRun()
	after.Settings.Rate, after.Sweep.HighestRate = 30_000, 30_000
	c := Compare(sweepRun(), after)
	wantPhrases(t, c.String(), "Highest rate held 20,000/s 30,000/s +50.0%")
	if len(c.Differences) > 0 {
		t.Errorf("got %v", c.Differences)
	}
}

func TestRunWithoutSuccessesIsNoGainInLatency(t *testing.T) {
	c := Compare(cleanRun(), bench.Result{})
	if _, found := c.Figures["p99_ms"]; found || strings.Contains(c.String(), "Latency") {
		t.Errorf("got:\n%s", c)
	}
}
