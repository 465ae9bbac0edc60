package topiclog

import "github.com/rota/rota/internal/wire/packed"

// PageOverhead is the most that a page of one message adds to its data.
const PageOverhead = 64

// EncodeMessage returns the body in which a message passes between processes.
func EncodeMessage(topic string, data []byte) []byte {
	return append(packed.AppendStrings(make([]byte, 0, len(topic)+len(data)+2), topic), data...)
}

// DecodeMessage undoes [EncodeMessage]. data stays part of body.
func DecodeMessage(body []byte) (topic string, data []byte, err error) {
	r := packed.Reader{Rest: body}
	topic = string(r.Bytes())
	return topic, r.Rest, r.Err
}

// Encode returns the body in which the primary sends p.
func (p Page) Encode() []byte {
	b := packed.AppendNumbers(nil, int64(p.Latest), int64(p.Dropped), int64(len(p.Entries)))
	for _, e := range p.Entries {
		b = packed.AppendStrings(packed.AppendNumbers(b, int64(e.Number)), e.Data)
	}
	return b
}

// DecodePage undoes [Page.Encode]. The messages stay part of body.
func DecodePage(body []byte) (Page, error) {
	r := packed.Reader{Rest: body}
	p := Page{Latest: uint64(r.Int64()), Dropped: uint64(r.Int64())}
	for range r.Count() {
		p.Entries = append(p.Entries, Entry{uint64(r.Int64()), r.Bytes()})
	}
	return p, r.Err
}
