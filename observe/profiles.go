package observe

// Importing net/http/pprof would also put profiles on http.DefaultServeMux, which a program may serve to the world.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/rota/rota/cluster"
)

// longestProfile bounds one that goes on in another process after its client has left.
const longestProfile = 5 * time.Minute

var profileIndex = template.Must(template.New("").Parse(`<!doctype html>
<title>Profiles</title>
<h1>Profiles</h1>
<p>Give a link to <code>go tool pprof</code>, or add <code>debug=1</code> for text.</p>
{{range $who := .Targets}}<p><b>{{if $who}}Worker {{$who}}{{else}}This process{{end}}:</b>
{{range $.Names}} <a href="{{.}}{{if $who}}?worker={{$who}}{{end}}">{{.}}</a>{{end}}</p>
{{end}}`))

func (a *Admin) listProfiles(w http.ResponseWriter, _ *http.Request) {
	page := struct{ Targets, Names []string }{[]string{""}, []string{"profile", "trace"}}
	for id := range a.srv.WorkerCount() {
		page.Targets = append(page.Targets, strconv.Itoa(id))
	}
	for _, p := range pprof.Profiles() {
		page.Names = append(page.Names, p.Name())
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_ = profileIndex.Execute(w, page) // it fails only if the client has gone
}

func (a *Admin) routeProfile(w http.ResponseWriter, r *http.Request) {
	asked := strings.TrimSpace(r.FormValue("worker"))
	switch id, err := strconv.Atoi(asked); {
	case asked == "":
		serveProfile(w, r, "")
	case err != nil || id < 0 || id >= a.srv.WorkerCount():
		http.Error(w, fmt.Sprintf("parameter worker must be from 0 to %d", a.srv.WorkerCount()-1), http.StatusBadRequest)
	case a.srv.Role() == cluster.Primary:
		forward(w, r, id)
	default:
		serveProfile(w, r, strconv.Itoa(id))
	}
}

// serveProfile serves one of this process. Given a worker, it keeps that one's samples, where they have labels.
func serveProfile(w http.ResponseWriter, r *http.Request, worker string) {
	name := r.PathValue("name")
	debug, badDebug := strconv.Atoi(cmp.Or(strings.TrimSpace(r.FormValue("debug")), "0"))
	seconds, badSpan := strconv.ParseFloat(cmp.Or(strings.TrimSpace(r.FormValue("seconds")), "0"), 64)
	span, inRange := time.Duration(seconds*float64(time.Second)), seconds >= 0 && seconds <= longestProfile.Seconds()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Type", "application/octet-stream")
	var data bytes.Buffer
	var err error
	switch kept := pprof.Lookup(name); {
	case badDebug != nil || debug < 0:
		http.Error(w, "parameter debug must be a whole number", http.StatusBadRequest)
		return
	case badSpan != nil || !inRange:
		http.Error(w, fmt.Sprintf("parameter seconds must be from 0 to %v", longestProfile.Seconds()), http.StatusBadRequest)
		return
	case name == "profile":
		debug, err = 0, record(r.Context(), &data, cmp.Or(span, 30*time.Second), pprof.StartCPUProfile, pprof.StopCPUProfile)
	case name == "trace": // it is streamed, as that of a busy server would fill the memory
		debug, err = 0, record(r.Context(), w, cmp.Or(span, time.Second), trace.Start, trace.Stop)
	case kept == nil:
		http.Error(w, "there is no such profile", http.StatusNotFound)
		return
	case span > 0:
		debug, err = 0, writeChange(r.Context(), &data, kept, span)
	default:
		if r.FormValue("gc") == "1" {
			runtime.GC()
		}
		err = kept.WriteTo(&data, debug)
	}
	if err == nil && worker != "" && debug == 0 && (name == "profile" || name == "goroutine") {
		err = keepWorker(&data, worker)
	}
	if name == "trace" && errors.Is(err, r.Context().Err()) {
		return // it has been written, as far as it got
	}
	if err != nil {
		w.Header().Set("X-Go-Pprof", "1") // go tool pprof then prints the text
		http.Error(w, "cannot take the profile: "+err.Error(), http.StatusInternalServerError)
		return
	}
	if debug > 0 {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	}
	_, _ = data.WriteTo(w) // it fails only if the client has gone
}

func record(ctx context.Context, out io.Writer, span time.Duration, start func(io.Writer) error, stop func()) error {
	if err := start(out); err != nil {
		return err
	}
	defer stop()
	return pause(ctx, span)
}

func pause(ctx context.Context, span time.Duration) error {
	select {
	case <-time.After(span):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// writeChange writes what a profile gains in span.
func writeChange(ctx context.Context, out io.Writer, kept *pprof.Profile, span time.Duration) error {
	var ends []*profile.Profile
	for _, wait := range []time.Duration{0, span} {
		var data bytes.Buffer
		err := cmp.Or(pause(ctx, wait), kept.WriteTo(&data, 0))
		parsed, badData := profile.Parse(&data)
		if err = cmp.Or(err, badData); err != nil {
			return err
		}
		ends = append(ends, parsed)
	}
	ends[0].Scale(-1)
	change, err := profile.Merge(ends)
	if err != nil {
		return err
	}
	change.DurationNanos = span.Nanoseconds()
	return change.Write(out)
}

func keepWorker(data *bytes.Buffer, worker string) error {
	all, err := profile.Parse(data)
	if err != nil {
		return err
	}
	all.Sample = slices.DeleteFunc(all.Sample, func(s *profile.Sample) bool { return !s.HasLabel("worker", worker) })
	return all.Write(data)
}
