package exchange

import (
	"github.com/rota/rota/internal/loopio/tasks"
)

// BeginMeasuring mostly spares itself the clock: there is a reading from the last request's end, or of the poll.
func (r *Request) BeginMeasuring() {
	if s := r.Service; s.Requests != nil && r.Outer == nil {
		tasks.SetTimeline(r.Task, &r.Timeline)
		r.Timeline.Begin(s.Requests, r.Core.Meter(), r.Core.Recently())
	}
}

// EndMeasuring records the request in the metrics, if it is measured.
func (r *Request) EndMeasuring(status int) {
	if r.Timeline.Open() {
		r.Timeline.End(r.Pattern(), status, r.Core.Clock())
	}
}
