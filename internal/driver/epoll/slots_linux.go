package epoll

// slotsPerPage sets the step by which the table grows. One slice would leave several times its size in garbage.
const slotsPerPage = 256

// slot is what an event points to. A child process shares our descriptors until
// it execs, so a closed one can still fire; its serial then no longer matches.
type slot struct {
	source     source
	serial     int32
	nextVacant int32
}

// slotTable numbers a poller's sources. The first slot is never vacant.
type slotTable struct {
	pages  []*[slotsPerPage]slot
	used   int32
	vacant int32 // the head of a list, or 0
}

func (t *slotTable) at(index int32) *slot {
	return &t.pages[uint32(index)/slotsPerPage][uint32(index)%slotsPerPage]
}

func (t *slotTable) add(s source) (index int32) {
	if t.vacant != 0 {
		index, t.vacant = t.vacant, t.at(t.vacant).nextVacant
	} else {
		if t.used%slotsPerPage == 0 {
			t.pages = append(t.pages, new([slotsPerPage]slot))
		}
		index = t.used
		t.used++
	}
	t.at(index).source = s
	return index
}

func (t *slotTable) remove(index int32) {
	s := t.at(index)
	*s = slot{serial: s.serial + 1, nextVacant: t.vacant}
	t.vacant = index
}
