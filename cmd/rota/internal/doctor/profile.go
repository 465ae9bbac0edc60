package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	gzipMagic = "\x1f\x8b"
	// longestProfile is the most that the endpoint allows.
	longestProfile = 5 * time.Minute
)

// Profile is a file for "go tool pprof", or the reason why there is none.
type Profile struct {
	Process string `json:"process"`
	// Kind is "cpu" or "heap".
	Kind  string `json:"kind"`
	Path  string `json:"path,omitempty"`
	Error string `json:"error,omitempty"`
}

// profiler saves the profiles of all of a service's processes at once. Without a dir it saves none.
type profiler struct {
	service *endpoint
	dir     string

	fetching sync.WaitGroup
	profiles []*Profile
}

func (p *profiler) startCPU(ctx context.Context, of metrics.Snapshot, duration time.Duration) {
	whole := min(max(duration.Round(time.Second), time.Second), longestProfile)
	for name, query := range p.subjects(of) {
		query.Set("seconds", strconv.Itoa(int(whole.Seconds())))
		p.start(ctx, &Profile{Process: name, Kind: "cpu"}, "profile", query, whole+answerTimeout)
	}
}

// finish takes the heap profiles, even after an interrupt, and returns all.
func (p *profiler) finish(ctx context.Context, of metrics.Snapshot) (all []Profile) {
	p.fetching.Wait() // so that no CPU profile shows the writing of a heap profile
	patience := answerTimeout
	if ctx.Err() != nil {
		ctx, patience = context.WithoutCancel(ctx), finalFetchTimeout
	}
	for name, query := range p.subjects(of) {
		p.start(ctx, &Profile{Process: name, Kind: "heap"}, "heap", query, patience)
	}
	p.fetching.Wait()
	for _, profile := range p.profiles {
		all = append(all, *profile)
	}
	slices.SortStableFunc(all, func(a, b Profile) int { return strings.Compare(a.Process, b.Process) })
	return all
}

// subjects has the query that selects each process. The names are made here, since they become those of files.
func (p *profiler) subjects(of metrics.Snapshot) map[string]url.Values {
	if p.dir == "" {
		return nil
	}
	subjects := map[string]url.Values{"main": {}}
	if of.Mode == processMode {
		for id := range of.Slots {
			subjects[fmt.Sprint("worker-", id)] = url.Values{"worker": {strconv.Itoa(id)}}
		}
	}
	return subjects
}

func (p *profiler) start(ctx context.Context, profile *Profile, page string, query url.Values, patience time.Duration) {
	p.profiles = append(p.profiles, profile)
	p.fetching.Go(func() {
		data, err := p.service.get(ctx, "debug/pprof/"+page, query, patience)
		if err == nil {
			profile.Path, err = p.save(profile.Process+"-"+profile.Kind, data)
		}
		if err != nil {
			profile.Error = printable(err.Error())
		}
	})
}

func (p *profiler) save(name string, data []byte) (path string, err error) {
	if !bytes.HasPrefix(data, []byte(gzipMagic)) {
		return "", errors.New("the answer is not a profile")
	}
	if err := os.MkdirAll(p.dir, 0o750); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(p.dir, time.Now().Format("20060102-150405-")+name+"-*.pprof")
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}
