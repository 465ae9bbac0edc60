package observe

import (
	"strconv"

	"github.com/rota/rota/internal/metrics"
)

var (
	lag        = define(histogram, "eventloop_lag_seconds", "How long input waits for the loop to poll, sampled by time about once a millisecond.", "worker")
	lagMax     = define(peak, "eventloop_lag_max_seconds", "The longest lag of the last minute, with a stall that is under way.", "worker")
	busy       = define(counter, "eventloop_busy_seconds_total", "Time that the loop was not asleep. Its rate is the utilization.", "worker")
	starved    = define(counter, "eventloop_starved_seconds_total", "Time that the loop slept on for want of a processor.", "worker")
	phases     = define(counter, "eventloop_phase_seconds_total", "Time in each phase of the loop.", "worker", "phase")
	queues     = define(gauge, "eventloop_queue_length", "What was waiting in each of the loop's queues when it last polled.", "worker", "queue")
	stalls     = define(counter, "eventloop_stalls_total", "Times that the loop did not turn for the stall threshold.", "worker", "cause")
	ioUring    = define(peak, "io_uring_in_use", "Whether the loop batches its I/O through an io_uring, and if not, why.", "worker", "reason")
	open       = define(gauge, "connections", "Accepted connections that are open.", "worker")
	paused     = define(gauge, "connections_paused", "Connections that are not being read, for backpressure.", "worker")
	backlogged = define(gauge, "connections_backlogged", "Connections whose peer is not taking their output.", "worker")
	moved      = define(counter, "connections_moved_total", "Connections that left this worker for a less busy one.", "worker")
	displaced  = define(counter, "connections_displaced_total", "Idle connections that were closed for a new client, at the connection limit.", "worker")
	served     = define(counter, "worker_requests_total", "HTTP requests that each worker has answered.", "worker")
	up         = define(gauge, "worker_up", "Whether a worker with this ID serves and has reported.", "worker")
	restarts   = define(counter, "worker_restarts_total", "Times that the worker was replaced, other than by a reload.", "worker")

	retired     = define(counter, "reload_connections_total", "Connections of workers that were replaced or scaled away, by whether they moved or closed.", "outcome")
	failedMoves = define(counter, "connection_move_failures_total", "Connections that could not be saved or restored for a move.", "worker")

	h2Open        = define(gauge, "http2_connections", "HTTP/2 connections that are open.", "worker")
	h2Connections = define(counter, "http2_connections_total", "HTTP/2 connections that have begun.", "worker")
	h2Streams     = define(counter, "http2_streams_total", "Streams that clients have begun.", "worker")
	h2Resets      = define(counter, "http2_resets_total", "Streams that were reset.", "worker", "reason")
	h2GoAways     = define(counter, "http2_goaways_total", "Connections that the server closed for a client's abuse or mistake.", "worker", "reason")

	requests = define(counter, "http_requests_total", "HTTP requests that have been answered.", "route", "status")
	latency  = define(histogram, "http_request_duration_seconds", "Time from the poll that found a request until its handler returned.", "route", "status")
	spent    = define(counter, "http_request_activity_seconds_total", "What the time of answered requests went on.", "route", "activity")
	shed     = define(counter, "http_requests_shed_total", "Requests that admission refused or cancelled, by where their route's work was queueing.", "route", "reason")
	awaiting = define(gauge, "http_requests_waiting", "Requests under way, by what they await.", "route", "activity")

	buffered  = define(gauge, "buffered_bytes", "Bytes that connections, bodies and streams hold.", "process")
	allowed   = define(gauge, "memory_budget_bytes", "The most that they may hold.", "process")
	evictions = define(counter, "memory_evictions_total", "Connections and streams that were aborted to keep within the budget.", "process")

	limit    = define(gauge, "semaphore_limit", "The weight that may be held; for a keyed semaphore, by each key.", "process", "semaphore")
	inUse    = define(gauge, "semaphore_in_use", "The weight that is held.", "process", "semaphore")
	waiters  = define(gauge, "semaphore_waiting", "Waiters in the queue.", "process", "semaphore")
	granted  = define(counter, "semaphore_granted_total", "Permits that were granted.", "process", "semaphore")
	waits    = define(counter, "semaphore_waits_total", "Times that a permit had to be waited for.", "process", "semaphore")
	waited   = define(counter, "semaphore_wait_seconds_total", "Time in the queue, with that of those who still wait.", "process", "semaphore")
	refusals = define(counter, "semaphore_refusals_total", "Times that no permit was granted.", "process", "semaphore", "reason")

	rateLimit     = define(peak, "rate_limit", "The weight that is allowed each second; for a keyed limiter, to each key.", "process", "rate")
	rateAllowed   = define(counter, "rate_allowed_total", "Calls that were within the rate.", "process", "rate")
	rateRefusals  = define(counter, "rate_refusals_total", "Calls that were over the rate.", "process", "rate")
	rateFallbacks = define(counter, "rate_fallbacks_total", "Calls that the instance allowed alone, because Redis gave no answer.", "process", "rate")
	rateEvictions = define(counter, "rate_evictions_total", "Keys whose use was forgotten early, to make room for others.", "process", "rate")

	poolSize    = define(gauge, "pool_size", "Calls that may run at once.", "process", "pool")
	poolQueue   = define(gauge, "pool_queue_length", "Calls that wait for a place.", "process", "pool")
	poolRunning = define(gauge, "pool_running", "Calls that are running.", "process", "pool")
	calls       = define(counter, "pool_calls_total", "Calls that were admitted.", "process", "pool", "call")
	callTime    = define(counter, "pool_call_seconds_total", "Calls' time queued, running, and waiting to resume on their loop.", "process", "pool", "call", "stage")
	turnedAway  = define(counter, "pool_refusals_total", "Calls that found the queue full.", "process", "pool", "call")

	upstreamCalls      = define(counter, "upstream_calls_total", "Calls of the client and the proxy that have begun.", "process", "upstream")
	upstreamWaiting    = define(gauge, "upstream_waiting", "Calls that wait for a reply.", "process", "upstream")
	upstreamWaited     = define(counter, "upstream_wait_seconds_total", "Time until the reply, with that of those who still wait.", "process", "upstream")
	upstreamConnecting = define(counter, "upstream_connection_wait_seconds_total", "The part of that time without a connection.", "process", "upstream")
	upstreamRetries    = define(counter, "upstream_retries_total", "Requests that it left unanswered, and that were sent again.", "process", "upstream")
	upstreamFailures   = define(counter, "upstream_failures_total", "Calls that failed there.", "process", "upstream", "reason")

	udpReceived = define(counter, "udp_received_total", "Datagrams that were read.", "process", "socket")
	udpSent     = define(counter, "udp_sent_total", "Datagrams that left the send queue.", "process", "socket")
	udpDropped  = define(counter, "udp_dropped_total", "Datagrams that were dropped, by the kernel or by Rota.", "process", "socket", "reason")
	udpFailures = define(counter, "udp_handler_failures_total", "Datagrams whose handler returned an error or panicked.", "process", "socket")
	udpPending  = define(gauge, "udp_pending", "Datagrams whose handler awaits, or that wait for one that does.", "process", "socket")

	topicSubscriptions = define(gauge, "topic_subscriptions", "Subscriptions of connections and event streams.", "process", "topics")
	topicPublished     = define(counter, "topic_published_total", "Messages that were accepted for publishing.", "process", "topics")
	topicRefusals      = define(counter, "topic_refusals_total", "Messages that were not accepted.", "process", "topics", "reason")
	topicLost          = define(counter, "topic_lost_total", "Accepted messages that the broker or the primary did not confirm.", "process", "topics")
	topicGaps          = define(counter, "topic_gaps_total", "Times that a subscription reached messages that it will never get.", "process", "topics")
	topicSkipped       = define(counter, "topic_skipped_total", "Messages that slow subscribers missed by SkipSlow.", "process", "topics")
	topicAborts        = define(counter, "topic_aborted_subscribers_total", "Subscribers that were aborted.", "process", "topics", "reason")
	brokerFailures     = define(counter, "topic_broker_failures_total", "Calls of the broker that failed or timed out.", "process", "topics")
)

// tabulate adds up the processes, so that a worker that drains and its successor are one series.
func (r *reports) tabulate(now reading) table {
	t := table{}
	t.addCounters(now.ended)
	for _, p := range now.snapshot.Processes {
		t.addProcess(p, &r.labels)
	}
	for id, slot := range now.snapshot.Slots {
		worker := strconv.Itoa(id)
		t.add(up, oneIf(slot.Up), worker)
		t.add(restarts, 0, worker) // the rest is among those that have ended
	}
	return t
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (t table) addProcess(p metrics.Process, l *labels) {
	t.add(buffered, float64(p.Buffered), p.Name)
	t.add(allowed, float64(p.Budget), p.Name)
	t.add(evictions, float64(p.Evictions), p.Name)
	for name, s := range p.Semaphores {
		t.addSemaphore(s, p.Name, l.name(scope{label: "semaphore"}, name))
	}
	for name, r := range p.Rates {
		t.addRate(r, p.Name, l.name(scope{label: "rate"}, name))
	}
	for name, pool := range p.Pools {
		t.addPool(pool, p.Name, l.name(scope{label: "pool"}, name), l)
	}
	for name, u := range p.Upstreams {
		t.addUpstream(u, p.Name, l.name(scope{label: "upstream"}, name))
	}
	for name, u := range p.UDP {
		t.addUDP(u, p.Name, l.name(scope{label: "socket"}, name))
	}
	for name, topics := range p.Topics {
		t.addTopics(topics, p.Name, l.name(scope{label: "topics"}, name))
	}
	for _, w := range p.Workers {
		worker := strconv.Itoa(w.ID)
		t.addWorker(w, worker)
		for pattern, route := range w.Routes {
			name, bounded := l.route(pattern, route)
			t.addRoute(bounded, name, worker)
		}
	}
}

func (t table) addWorker(w metrics.Worker, worker string) {
	t.addHistogram(lag, w.Loop.Lag, worker)
	t.add(lagMax, w.Loop.MinuteMax.Seconds(), worker)
	t.add(busy, w.Loop.Busy.Seconds(), worker)
	t.add(starved, w.Loop.Starved.Seconds(), worker)
	t.add(open, float64(w.Connections), worker)
	t.add(paused, float64(w.Paused), worker)
	t.add(backlogged, float64(w.Backlogged), worker)
	t.add(moved, float64(w.Moved), worker)
	t.add(displaced, float64(w.Displaced), worker)
	t.add(failedMoves, float64(w.FailedMoves), worker)
	t.add(served, 0, worker)
	t.addHTTP2(w.HTTP2, worker)
	if ring := w.IOUring; ring != nil {
		t.add(ioUring, oneIf(ring.InUse), worker, ring.Reason)
	}
	for phase, d := range w.Loop.Phases {
		t.add(phases, d.Seconds(), worker, phase)
	}
	for queue, n := range w.Loop.Queues {
		t.add(queues, float64(n), worker, queue)
	}
	for cause, n := range w.Stalls {
		t.add(stalls, float64(n), worker, string(cause))
	}
}

func (t table) addHTTP2(h metrics.HTTP2, worker string) {
	t.add(h2Open, float64(h.Open), worker)
	t.add(h2Connections, float64(h.Connections), worker)
	t.add(h2Streams, float64(h.Streams), worker)
	t.addByReason(h2Resets, h.Resets, worker)
	t.addByReason(h2GoAways, h.GoAways, worker)
}

func (t table) addRoute(r metrics.Route, route, worker string) {
	for code, h := range r.Latency {
		status := metrics.Other
		if code != 0 {
			status = strconv.Itoa(code)
		}
		t.addHistogram(latency, h, route, status)
		t.add(requests, float64(h.Count()), route, status)
		t.add(served, float64(h.Count()), worker)
	}
	for activity, seconds := range r.Spent {
		t.add(spent, seconds, route, activity)
	}
	for reason, n := range r.Shed {
		t.add(shed, float64(n), route, string(reason))
	}
	for activity := range metrics.Lag { // the rest are no waits
		t.add(awaiting, float64(r.Waiting[activity.String()].Count), route, activity.String())
	}
}

func (t table) addSemaphore(s metrics.Semaphore, process, name string) {
	t.add(limit, float64(s.Limit), process, name)
	t.add(inUse, float64(s.InUse), process, name)
	t.add(waiters, float64(s.Waiting.Now), process, name)
	t.add(granted, float64(s.Granted), process, name)
	t.add(waits, float64(s.Waiting.Entered), process, name)
	t.add(waited, s.Waiting.Seconds, process, name)
	t.addByReason(refusals, s.Refused, process, name)
}

func (t table) addRate(r metrics.Rate, process, name string) {
	t.add(rateLimit, r.Limit, process, name)
	t.add(rateAllowed, float64(r.Allowed), process, name)
	t.add(rateRefusals, float64(r.Refused), process, name)
	t.add(rateFallbacks, float64(r.Fallbacks), process, name)
	t.add(rateEvictions, float64(r.Evicted), process, name)
}

func (t table) addPool(p metrics.Pool, process, pool string, l *labels) {
	t.add(poolSize, float64(p.Size), process, pool)
	t.add(poolQueue, 0, process, pool)
	t.add(poolRunning, 0, process, pool)
	for name, c := range p.Calls {
		name = l.name(scope{"call", pool}, name)
		t.add(poolQueue, float64(c.Queued.Now), process, pool)
		t.add(poolRunning, float64(c.Running.Now), process, pool)
		t.add(calls, float64(c.Queued.Entered), process, pool, name)
		t.add(turnedAway, float64(c.Refused), process, pool, name)
		t.add(callTime, c.Queued.Seconds, process, pool, name, "queued")
		t.add(callTime, c.Running.Seconds, process, pool, name, "running")
		t.add(callTime, c.Resuming.Seconds, process, pool, name, "resuming")
	}
}

func (t table) addUpstream(u metrics.Upstream, process, name string) {
	t.add(upstreamCalls, float64(u.Waiting.Entered), process, name)
	t.add(upstreamWaiting, float64(u.Waiting.Now), process, name)
	t.add(upstreamWaited, u.Waiting.Seconds, process, name)
	t.add(upstreamConnecting, u.Connecting.Seconds, process, name)
	t.add(upstreamRetries, float64(u.Retries), process, name)
	t.addByReason(upstreamFailures, u.Failures, process, name)
}

func (t table) addUDP(u metrics.UDP, process, socket string) {
	t.add(udpReceived, float64(u.Received), process, socket)
	t.add(udpSent, float64(u.Sent), process, socket)
	t.add(udpFailures, float64(u.Failed), process, socket)
	t.add(udpPending, float64(u.Pending), process, socket)
	t.addByReason(udpDropped, u.Dropped, process, socket)
}

func (t table) addTopics(s metrics.Topics, process, name string) {
	t.add(topicSubscriptions, float64(s.Subscriptions), process, name)
	t.add(topicPublished, float64(s.Published), process, name)
	t.add(topicLost, float64(s.Lost), process, name)
	t.add(topicGaps, float64(s.Gaps), process, name)
	t.add(topicSkipped, float64(s.Skipped), process, name)
	t.add(brokerFailures, float64(s.BrokerFailures), process, name)
	t.addByReason(topicRefusals, s.Refused, process, name)
	t.addByReason(topicAborts, s.Aborted, process, name)
}
