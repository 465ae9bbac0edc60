package observe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/proto"

	"github.com/rota/rota/cluster"
)

const (
	// gatherTime is what the program, or another process, has for its metrics. It is well within Prometheus's 10 s for a scrape.
	gatherTime = 4 * time.Second
	// mostGatherings bounds the goroutines that a stuck collector of the program can hold.
	mostGatherings = 32
)

var errProgramStuck = errors.New("a collector of the program has not returned")

var betweenProcesses = expfmt.NewFormat(expfmt.TypeProtoDelim).WithEscapingScheme(model.NoEscaping)

type families = []*dto.MetricFamily

// gather is all that /metrics shows.
func (a *Admin) gather() (families, error) {
	now, rota := a.reports.read(), prometheus.NewRegistry()
	rota.MustRegister(collector(func() ([]series, error) { return a.series(now), nil }))
	if a.srv.Role() == cluster.Standalone {
		return prometheus.Gatherers{rota, prometheus.GathererFunc(a.gatherProgram)}.Gather()
	}
	all := prometheus.Gatherers{rota, gatherInGoroutine(mainProcess, a.gatherProgram)}
	for id, slot := range now.snapshot.Slots {
		if slot.Up {
			all = append(all, gatherInGoroutine(workerProcess(id), func() (families, error) { return fetchProgram(id) }))
		}
	}
	return all.Gather()
}

// gatherProgram gives up in time, as a collector of the program may wait for a loop that is blocked.
func (a *Admin) gatherProgram() (families, error) {
	if !a.gatherings.TryAcquire(1) {
		return nil, errProgramStuck
	}
	var all families
	done := make(chan error, 1)
	go func() {
		defer a.gatherings.Release(1)
		var err error
		all, err = a.program.Gather()
		done <- err
	}()
	select {
	case err := <-done:
		// The program may have registered Rota's collector there too.
		return slices.DeleteFunc(slices.Clone(all), func(f *dto.MetricFamily) bool { return defined[f.GetName()] != nil }), err
	case <-time.After(gatherTime):
		return nil, errProgramStuck
	}
}

// gatherInGoroutine begins at once, so that slow processes do not add up.
func gatherInGoroutine(process string, gather prometheus.GathererFunc) prometheus.GathererFunc {
	var all families
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		if all, err = gather(); err != nil {
			err = fmt.Errorf("the metrics of %s: %w", process, err)
		}
		for i, family := range all {
			all[i] = labelled(family, process)
		}
	}()
	return func() (families, error) {
		<-done
		return all, err
	}
}

// labelled returns a copy, as a gatherer may keep what it returned. It renames a label that is in its way, as Prometheus does.
func labelled(family *dto.MetricFamily, process string) *dto.MetricFamily {
	family = proto.CloneOf(family)
	for _, m := range family.Metric {
		for _, pair := range m.Label {
			if pair.GetName() == "process" {
				pair.Name = new("exported_process")
			}
		}
		m.Label = append(m.Label, &dto.LabelPair{Name: new("process"), Value: &process})
	}
	return family
}

func (a *Admin) serveProgram(w http.ResponseWriter, _ *http.Request) {
	all, err := a.gatherProgram()
	if err != nil {
		a.log.Warn("some of the program's metrics could not be gathered", "error", err)
	}
	out := expfmt.NewEncoder(w, betweenProcesses)
	for _, family := range all {
		_ = out.Encode(family) // to memory
	}
}

func fetchProgram(worker int) (all families, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), gatherTime)
	defer cancel()
	_, body, err := fetch(ctx, worker, tunnelRequest{URL: programPath})
	if err != nil {
		return nil, err
	}
	for in := expfmt.NewDecoder(body, betweenProcesses); ; {
		family := new(dto.MetricFamily)
		if err := in.Decode(family); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, err
		}
		all = append(all, family)
	}
}
