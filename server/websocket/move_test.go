package websocket

import "testing"

func TestSavedStateOnlyGainsFields(t *testing.T) {
	const before = "\x04chat\x01\x01\x02ab" // as releases without compression write it
	for state, want := range map[string]string{
		before:                               before + "\x00\x00\x00",
		before + "\x0f\x00\x00later":         before + "\x0f\x00\x00",
		"\x04chat\x00\x01\x00\x0a\x01\x02ab": "\x04chat\x00\x01\x00\x0a\x01\x02ab",
	} {
		var c Conn[int]
		if err := c.decode([]byte(state)); err != nil || string(c.fragments()) != "ab" || !c.binary || string(c.encode()) != want {
			t.Errorf("%q became %q, %v", state, c.encode(), err)
		}
	}
	if new(Conn[int]).decode([]byte(before+"\x10\x00\x00")) == nil {
		t.Error("a window of 16 bits was accepted")
	}
}
