package server

// Footprint returns how many topics and couriers t keeps.
func (t *Topics) Footprint() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.audiences) + len(t.couriers)
}
