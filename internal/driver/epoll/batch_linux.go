package epoll

import (
	"github.com/rota/rota/internal/driver"
)

// earlySize is the most that is read ahead of a stream's place in its batch. It is no
// power of two, or the start of every such buffer would compete for the same cache lines.
const earlySize = 4<<10 - 192

// batch is the room for serving several sources together. Code that runs right after a system call
// finds the processor's caches cold, so all the reads come first, and then all the callbacks.
type batch struct {
	sources       [driver.Batch]source
	reads, writes [driver.Batch]transfer
	early         [driver.Batch][earlySize]byte
}

// serveBatch serves the next n sources that are ready.
func (p *poller) serveBatch(n int) {
	sources, reads := p.batch.sources[:n], p.batch.reads[:0]
	for i := range sources {
		sources[i] = p.ready.Pop()
		if s, ok := sources[i].(*stream); ok && n > 1 && s.mayRead() && s.early == nil {
			reads = append(reads, transfer{fd: s.fd, buf: p.batch.early[i][:]})
			s.early = &reads[len(reads)-1]
		}
	}
	p.ring.perform(inward, reads)
	for _, s := range sources {
		s.serve()
	}
	clear(sources)
}

func (p *poller) SendEach(parcels []driver.Parcel) {
	writes := p.batch.writes[:0]
	for i := range parcels {
		if s, ok := parcels[i].To.(*stream); ok {
			writes = append(writes, transfer{fd: s.fd, buf: parcels[i].Bytes[0], corked: parcels[i].Last})
		}
	}
	p.ring.perform(outward, writes)
	for i := range parcels {
		parcel := &parcels[i]
		if s, ok := parcel.To.(*stream); ok {
			parcel.Sent, parcel.Err = s.noteSend(int(writes[0].n), len(writes[0].buf), writes[0].errno)
			writes[0].buf, writes = nil, writes[1:]
		} else {
			parcel.Send()
		}
	}
}
