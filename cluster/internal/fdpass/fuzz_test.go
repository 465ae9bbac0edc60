package fdpass

import "testing"

// FuzzPacket checks that any bytes give an error or a value, and that a value is the same once it is passed on.
func FuzzPacket(f *testing.F) {
	f.Add([]byte(parcelBytes))
	f.Add([]byte(reportBytes))
	f.Fuzz(func(t *testing.T, data []byte) {
		if socket, err := parseSocket(data, []byte("ab")); err == nil {
			again, err := parseSocket(socket.appendTo(nil, 0), nil)
			expectSame(t, err, nil)
			expectSame(t, again, socket)
		}
		if report, err := parseReport(data); err == nil {
			again, err := parseReport(report.append(nil))
			expectSame(t, err, nil)
			expectSame(t, again, report)
		}
	})
}
