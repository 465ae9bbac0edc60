package exchange

// Target implements [admission.Request].
func (r *Request) Target() (method, host, path []byte) { return r.Method, r.Host, r.Path }

// Responding implements [admission.Request].
func (r *Request) Responding() bool { return r.Response.Committed }

// ClientFinished follows the client's FIN. A transport whose client resets a request cancels its task instead.
func (r *Request) ClientFinished() {
	r.Ticket.ClientFinished()
	if r.Adapter != nil {
		r.Adapter.ClientFinished()
	}
}

// BecomeStream says that the request's later waits are not slowness, and that admission is done with it.
func (r *Request) BecomeStream() {
	r.Timeline.Stream()
	r.Ticket.Leave()
	if r.Outer != nil {
		r.Outer.BecomeStream()
	}
}
