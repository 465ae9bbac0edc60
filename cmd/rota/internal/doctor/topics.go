package doctor

import (
	"fmt"

	"github.com/rota/rota/internal/metrics"
)

// topics is what the Topics of one name did during the watch, in all processes.
type topics struct {
	name                                           string
	subscriptions                                  int64 // at the end
	published, lost, gaps, skipped, brokerFailures int64
	refused, aborted                               reasons
}

func (e *diagnosis) topics() []*topics {
	all := acrossProcesses(e, func(p metrics.Process) map[string]metrics.Topics { return p.Topics }, (*topics).add)
	for _, t := range all {
		t.subscriptions = sum(last(e.snapshots).Processes, func(p metrics.Process) int64 { return p.Topics[t.name].Subscriptions })
	}
	return all
}

func (t *topics) add(name string, before, after metrics.Topics) {
	t.name = name
	t.published += after.Published - before.Published
	t.lost += after.Lost - before.Lost
	t.gaps += after.Gaps - before.Gaps
	t.skipped += after.Skipped - before.Skipped
	t.brokerFailures += after.BrokerFailures - before.BrokerFailures
	t.refused, t.aborted = t.refused.plus(before.Refused, after.Refused), t.aborted.plus(before.Aborted, after.Aborted)
}

func (t *topics) active() bool {
	return t.subscriptions+t.published+t.gaps+t.refused.total()+t.aborted.total() > 0
}

func (t *topics) describe() string {
	text := fmt.Sprintf("Topics %q: %s, and %s published.", t.name, counted(t.subscriptions, "subscription"), counted(t.published, "message"))
	if len(t.refused) > 0 {
		text += fmt.Sprintf(" Refused: %v.", t.refused)
	}
	if t.lost > 0 {
		text += fmt.Sprintf(" %s may have been lost.", counted(t.lost, "message"))
	}
	if t.gaps > 0 {
		text += fmt.Sprintf(" Subscribers met %s.", counted(t.gaps, "gap"))
	}
	if t.skipped > 0 {
		text += fmt.Sprintf(" SkipSlow left out %s.", counted(t.skipped, "message"))
	}
	if len(t.aborted) > 0 {
		text += fmt.Sprintf(" Subscribers aborted: %v.", t.aborted)
	}
	if t.brokerFailures > 0 {
		text += fmt.Sprintf(" %s of the broker failed.", counted(t.brokerFailures, "call"))
	}
	return text
}

// findInTopics reports a fault of the topics that have counted any of its events. summary is a format for the name of the worst.
func (e *diagnosis) findInTopics(fault Fault, events func(*topics) int64, summary string, remedy ...string) {
	found := ranked(where(e.topics(), func(t *topics) bool { return events(t) > 0 }), events)
	if len(found) > 0 {
		e.report(Finding{Fault: fault, Summary: fmt.Sprintf(summary, found[0].name), Evidence: listed(found, (*topics).describe), Remedy: remedy})
	}
}

func (e *diagnosis) findBrokerDown() {
	e.findInTopics(brokerDown, func(t *topics) int64 { return t.brokerFailures + t.refused.of(metrics.PublishBrokerDown) },
		"The broker of the topics %q fails, so publishers get errors and subscribers wait.",
		"Check that the broker is running and reachable, and neither full nor read-only. If it is only slow, raise BrokerTimeout.",
		"Subscribers catch up when it returns. Messages that were refused or lost are not sent again.")
}

func (e *diagnosis) findTopicBacklog() {
	e.findInTopics(topicBacklog, func(t *topics) int64 { return t.refused.of(metrics.PublishQueueFull) },
		"The topics %q refuse messages, which are published faster than the workers or the broker take them.",
		"Have publishers use PublishWait, which paces them. Raise MaxQueued if the load comes in bursts, or add Workers and cores if it lasts.")
}

func (e *diagnosis) findSlowSubscribers() {
	e.findInTopics(slowSubscribers, func(t *topics) int64 { return t.skipped + t.aborted.of(metrics.AbortedSlow) },
		"Subscribers of the topics %q read too slowly, and were aborted or missed messages.",
		"Publish less to each subscriber, or raise MaxCatchUp if the load comes in bursts. With a History, an aborted client can resume.")
}
