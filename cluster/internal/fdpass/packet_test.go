package fdpass

import (
	"net/netip"
	"reflect"
	"testing"
)

// A primary outlives many releases. If these bytes change, package workerlink needs a new version.
var (
	sampleSocket = Socket{Kind: Moved, Listener: 2, Remote: netip.MustParseAddrPort("192.0.2.1:258"), Secret: true, State: []byte("GET")}
	sampleReport = Report{Connections: 300, Room: []int{0, 5}, Closed: 7, Declined: 1}
)

const (
	parcelBytes = "\x01\x02\x00" + "\x00\x01" + "\x06\xc0\x00\x02\x01\x02\x01" + "\x03GET"
	reportBytes = "\xac\x02\x02\x00\x05\x07\x01"
)

func expectSame[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestRecordsOfVersion2(t *testing.T) {
	expectSame(t, string(sampleSocket.appendTo(nil, 0)), parcelBytes)
	expectSame(t, string(sampleReport.append(nil)), reportBytes)
	expectSame(t, []Kind{Accepted, Moved, Listening, Datagrams}, []Kind{0, 1, 2, 3})
	for _, future := range []string{"", "\x07further fields"} {
		p, parcelErr := parseSocket([]byte(parcelBytes+future), nil)
		r, reportErr := parseReport([]byte(reportBytes + future))
		expectSame(t, p, sampleSocket)
		expectSame(t, r, sampleReport)
		expectSame(t, []error{parcelErr, reportErr}, []error{nil, nil})
	}
}

func TestUDPSocketTravelsWithItsNumber(t *testing.T) {
	const record = "\x03\x01\x00\x00\x00\x02\x00\x00\x00\x05"
	socket := Socket{Kind: Datagrams, Listener: 1, Number: 5}
	expectSame(t, string(socket.appendTo(nil, 0)), record)
	parsed, err := parseSocket([]byte(record), nil)
	expectSame(t, parsed, socket)
	expectSame(t, err, nil)
}

func TestTruncatedRecordsAreErrors(t *testing.T) {
	for n := range len(parcelBytes) {
		if _, err := parseSocket([]byte(parcelBytes[:n]), nil); err == nil {
			t.Errorf("%d bytes passed for a socket", n)
		}
	}
	for _, text := range []string{"", reportBytes[:1], reportBytes[:4], "\x00\xff\xff\xff\xff\x7f", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00"} {
		if _, err := parseReport([]byte(text)); err == nil {
			t.Errorf("%q passed for a report", text)
		}
	}
}
