package server

import (
	"reflect"
	"strings"
	"testing"
)

// Other releases read these bytes. The tests of whole moves are in internal/testing/moves.
const (
	firstMovedConnBytes = "\x02ws\x03bye\x01L\x04data\x07\x02\x01" + "\x01T\x04news\xac\x02"
	movedConnBytes      = firstMovedConnBytes + "\x01\x03e-9"
)

func TestMovedConnHasFixedBytesThatALaterReleaseCanAddTo(t *testing.T) {
	want := &movedConn{
		protocol: "ws", farewell: []byte("bye"), layer: []byte("L"), idles: 2,
		saved: SavedState{Version: 7, Data: []byte("data")}, subscriptions: []movedSubscription{{topics: "T", topic: "news", seen: 300, resumes: true, position: "e-9"}},
	}
	if got := string(want.encode()); got != movedConnBytes {
		t.Errorf("got %q", got)
	}
	if got, err := decodeMovedConn([]byte(movedConnBytes + "\x05later")); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v", got, err)
	}
	want.subscriptions[0].resumes, want.subscriptions[0].position = false, ""
	if got, err := decodeMovedConn([]byte(firstMovedConnBytes)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("from an earlier release, got %+v and %v", got, err)
	}
}

func FuzzMovedConn(f *testing.F) {
	f.Add([]byte(movedConnBytes))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := decodeMovedConn(data); err == nil {
			if again, err := decodeMovedConn(m.encode()); err != nil || !reflect.DeepEqual(again, m) {
				t.Errorf("%+v became %+v and %v", m, again, err)
			}
		}
	})
}

func TestSaveNeedsRestoreAndFrame(t *testing.T) {
	save := func(*Conn[int]) (SavedState, error) { return SavedState{}, nil }
	_, err := TCPHandler[int]{Open: func(*Conn[int]) error { return nil }, Save: save}.openers()
	for _, want := range []string{"Save and Restore functions go together", "Save function needs a Frame"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
