package server

// Footprint returns how many topics and fanouts t keeps.
func (t *Topics) Footprint() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.localTopics) + len(t.fanouts)
}
