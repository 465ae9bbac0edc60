package server

// Footprint returns how many topics, fanouts and feeds t keeps.
func (t *Topics) Footprint() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := len(t.localTopics) + len(t.fanouts)
	if t.broker != nil {
		n += len(t.broker.feeds) + t.broker.earlyBytes
	}
	return n
}

// Skipped returns how many messages slow subscribers have lost.
func (t *Topics) Skipped() int64 { return t.meter.Skipped.Load() }
