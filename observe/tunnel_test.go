package observe

import (
	"net/http"
	"testing"

	"github.com/rota/rota/internal/ipc/bus"
)

func TestAnAnswerThatOutgrowsALetterIsCalledOff(t *testing.T) {
	endless := func(w http.ResponseWriter, r *http.Request) {
		piece := make([]byte, 1<<20)
		for sent := 0; r.Context().Err() == nil; sent += len(piece) {
			if _, _ = w.Write(piece); sent > bus.MaxBody {
				t.Fatal("it was never cancelled")
			}
		}
	}
	got := answerRequest(http.HandlerFunc(endless), bus.Message{Body: []byte(`{"url":"/"}`)})
	if got.Problem != errTooLong.Error() || got.Body != nil {
		t.Errorf("got %d bytes and the problem %q", len(got.Body), got.Problem)
	}
}
