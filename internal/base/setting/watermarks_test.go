package setting_test

import (
	"strings"
	"testing"

	"github.com/rota/rota/internal/base/setting"
)

type marks struct{ High, Low, Max int }

func (m marks) withDefaults() (marks, error) {
	var problems setting.Problems
	setting.Watermarks(&problems, &m.High, &m.Low, &m.Max)
	return m, problems.Err()
}

func TestWatermarksFillInWhatWasLeftOut(t *testing.T) {
	for _, tc := range []struct{ given, want marks }{
		{marks{}, marks{High: 64 << 10, Low: 16 << 10, Max: 16 << 20}},
		{marks{High: 1}, marks{High: 1, Low: 0, Max: 16 << 20}},
		{marks{High: 32 << 20}, marks{High: 32 << 20, Low: 8 << 20, Max: 64 << 20}},
		{marks{Low: 5}, marks{High: 64 << 10, Low: 5, Max: 16 << 20}},
		{marks{High: 10, Low: 9, Max: 10}, marks{High: 10, Low: 9, Max: 10}},
	} {
		if got, err := tc.given.withDefaults(); got != tc.want || err != nil {
			t.Errorf("%+v gave %+v, %v; want %+v", tc.given, got, err, tc.want)
		}
	}
}

func TestSenselessWatermarksAreNamed(t *testing.T) {
	for given, want := range map[marks]string{
		{High: -1}:          "Watermarks.High is -1",
		{Low: -2}:           "Watermarks.Low is -2",
		{Max: -3}:           "Watermarks.Max is -3",
		{High: 10, Low: 10}: "Watermarks.Low is 10: it must be below High, 10",
		{High: 10, Max: 9}:  "Watermarks.Max is 9: it must be at least High, 10",
	} {
		if _, err := given.withDefaults(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", given, err, want)
		}
	}
}
