package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/rota/rota/internal/base/setting"
)

const (
	firstRate = 1000
	// stride is the factor between rates until one has held and one has not.
	stride = 4
	// closeEnough is the factor between those two at which the search ends.
	closeEnough = 1.05
	// fewestRequests is the least that a step must send to be worth running.
	fewestRequests = 10
	// backlogShare is the part of a step's requests that may be left unsent. It catches
	// a server that falls behind, in a step too short for the latency to pass a generous limit.
	backlogShare = 0.05
)

// Sweep searches for the highest rate at which 99% of requests succeed within sweep.P99. Each step
// is a [Run] of cfg at one rate, starting from cfg.Rate or 1,000 a second. cfg.Requests must be zero.
//
// It fails, and is interrupted, as Run is. If a later step cannot connect, that step is the last.
func Sweep(ctx context.Context, cfg Config, sweep SweepConfig) (Result, error) {
	p, err := newPlan(cfg)
	if err := errors.Join(err, sweep.settle(cfg)); err != nil {
		return Result{}, err
	}
	course := &SweepResult{P99: milliseconds(sweep.P99), Steps: []Step{}}
	s := search{lowest: fewestRequests / p.Duration.Seconds(), highest: sweep.MaxRate}
	var best Result
	for p.Rate = min(cmp.Or(cfg.Rate, firstRate), s.highest); p.Rate > 0 && len(course.Steps) < sweep.MaxSteps; p.Rate = s.next() {
		step, err := p.step(ctx, sweep.P99)
		isFirst := len(course.Steps) == 0
		if err != nil && isFirst {
			return Result{}, err
		}
		// Until a rate holds, each is lower than the last.
		if isFirst || err == nil && !step.Result.Interrupted && (step.Held || s.held == 0) {
			best = step.Result
		}
		best.Interrupted = step.Result.Interrupted
		if best.Interrupted {
			break
		}
		s.note(step.Rate, step.Held)
		course.Steps = append(course.Steps, step)
		if sweep.OnStep != nil {
			sweep.OnStep(step)
		}
		if err != nil {
			break
		}
	}
	course.HighestRate, best.Sweep = s.held, course
	return best, nil
}

func (s *SweepConfig) settle(cfg Config) error {
	var problems setting.Problems
	if s.P99 <= 0 {
		problems.Add(fmt.Errorf("a sweep's P99 is %v: it must be positive", s.P99))
	}
	if cfg.Requests != 0 {
		problems.Add(errors.New("a sweep's steps last for a duration, so it takes no count of requests"))
	}
	problems.Add(checkRate("MaxRate", s.MaxRate))
	s.MaxRate = cmp.Or(s.MaxRate, maxRate)
	setting.Default(&problems, "MaxSteps", &s.MaxSteps, 12)
	return problems.Err()
}

func (p *plan) step(ctx context.Context, limit time.Duration) (Step, error) {
	result, latency, err := p.run(ctx)
	if err != nil {
		return Step{Rate: p.Rate, Reason: "the server could no longer be reached", Result: p.emptyResult(time.Now())}, err
	}
	reason := shortfall(&result, latency.within(limit), limit)
	return Step{Rate: p.Rate, Held: reason == "", Reason: reason, Result: result}, nil
}

// shortfall says why a rate did not hold, or nothing if it did. inTime is the samples of latency within limit.
func shortfall(r *Result, inTime int64, limit time.Duration) string {
	failures := r.Counts.Failures()
	judged, due := r.Latency.Samples+failures, r.Counts.Total()+r.Unfinished
	late := r.Latency.Samples - inTime
	missed, percent := 100*(failures+late) > judged, 100*float64(failures+late)/float64(judged)
	switch {
	case r.Counts.Successes == 0:
		return "no request succeeded"
	case missed && late == 0:
		return fmt.Sprintf("%.1f%% of the requests failed", percent)
	case missed && failures == 0:
		return fmt.Sprintf("%.1f%% of the requests took longer than %v", percent, limit)
	case missed:
		return fmt.Sprintf("%.1f%% of the requests failed or took longer than %v", percent, limit)
	case float64(r.Unsent) > max(backlogShare*float64(due), 1):
		return fmt.Sprintf("%.1f%% of the requests were never sent", 100*float64(r.Unsent)/float64(due))
	}
	return ""
}

// search closes in on the rate between those that hold and those that do not.
type search struct {
	lowest, highest float64 // that may be tried
	held, failed    float64 // the nearest so far; 0 if there is none
}

func (s *search) note(rate float64, held bool) {
	if held {
		s.held = rate
	} else {
		s.failed = rate
	}
}

// next returns 0 when the search is over.
func (s *search) next() float64 {
	switch {
	case s.failed == 0 && s.held < s.highest:
		return min(s.held*stride, s.highest)
	case s.held == 0 && s.failed/stride >= s.lowest:
		return threeDigits(s.failed / stride)
	case s.held > 0 && s.failed > s.held*closeEnough:
		return threeDigits(math.Sqrt(s.held * s.failed))
	}
	return 0
}

func threeDigits(rate float64) float64 {
	places := 2 - math.Floor(math.Log10(rate))
	if places > 0 {
		return math.Round(rate*math.Pow(10, places)) / math.Pow(10, places)
	}
	return math.Round(rate/math.Pow(10, -places)) * math.Pow(10, -places)
}
