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

func (p *poller) SendEach(writes []driver.Write) {
	transfers := p.batch.writes[:0]
	for i := range writes {
		if s, ok := writes[i].To.(*stream); ok {
			transfers = append(transfers, transfer{fd: s.fd, buf: writes[i].Bytes[0], corked: writes[i].Last})
		}
	}
	p.ring.perform(outward, transfers)
	for i := range writes {
		write := &writes[i]
		if s, ok := write.To.(*stream); ok {
			write.Sent, write.Err = s.noteSend(int(transfers[0].n), len(transfers[0].buf), transfers[0].errno)
			transfers[0].buf, transfers = nil, transfers[1:]
		} else {
			write.Send()
		}
	}
}
