//go:build unix

package reactor_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

func fork[Out, In any](p parentTask, cmd *exec.Cmd) (*reactor.Child, *reactor.ChildChannel[Out, In]) {
	p.Helper()
	child, channel, err := reactor.Fork[Out, In](p.t, cmd)
	p.Must(err)
	return child, channel
}

func wantMessage[T comparable](p parentTask, from backpressure.Source[T], want T) {
	p.Helper()
	if got, err := from.Next(p.t); err != nil || got != want {
		p.Fatalf("got the message %.60v, %v; want %.60v", got, err, want)
	}
}

func TestMessagesKeepTheirOrderUntilTheParentEnds(t *testing.T) {
	numbers := make([]int, 2000)
	for i := range numbers {
		numbers[i] = i
	}
	asParent(t, func(p parentTask) {
		cmd := role("square")
		own, _ := p.osPipe()
		cmd.ExtraFiles = []*os.File{own} // the channel takes the next descriptors
		child, channel := fork[int, int](p, cmd)
		sent := p.beside(func(t *scheduler.Task) error {
			return backpressure.Pipe(t, backpressure.FromSeq(slices.Values(numbers)), channel)
		})
		for _, n := range numbers {
			wantMessage(p, channel, n*n)
		}
		_, err := channel.Next(p.t)
		p.wantErr(err, io.EOF)
		sent()
		p.Must(child.Wait(p.t))
	})
}

func TestLargeMessagesOfSeveralTasksArriveWhole(t *testing.T) {
	largest := strings.Repeat("x", messageLimit-len(`""`))
	messages := []string{largest, strings.Repeat("two\nlines", 50_000), "small"}
	asParent(t, func(p parentTask) {
		_, channel := fork[string, string](p, role("mirror"))
		p.wantErr(channel.Send(p.t, largest+"x"), reactor.ErrMessageTooLarge)
		for _, message := range messages {
			defer p.beside(func(t *scheduler.Task) error { return channel.Send(t, message) })()
		}
		for _, message := range messages {
			wantMessage(p, channel, message)
		}
	})
}

func TestParentSkipsAMalformedMessageAndStopsAtAnOversizeOne(t *testing.T) {
	asParent(t, func(p parentTask) {
		_, channel := fork[int, int](p, role("garble"))
		if _, err := channel.Next(p.t); !errors.As(err, new(*json.SyntaxError)) {
			p.Fatalf("got %v, want a syntax error", err)
		}
		wantMessage(p, channel, 7)
		for range 2 {
			_, err := channel.Next(p.t)
			p.wantErr(err, reactor.ErrMessageTooLarge)
		}
	})
}

func TestChildSkipsAMistypedMessageAndSendsNoOversizeOne(t *testing.T) {
	asParent(t, func(p parentTask) {
		child, channel := fork[json.RawMessage, string](p, role("report"))
		wantMention(p, channel.Send(p.t, json.RawMessage("{")), "encode")
		p.Must(channel.Send(p.t, json.RawMessage(`"no number"`)))
		p.Must(channel.Send(p.t, json.RawMessage("5")))
		for _, want := range []string{"0 true", "5 false", reactor.ErrMessageTooLarge.Error()} {
			wantMessage(p, channel, want)
		}
		p.Must(child.Wait(p.t))
		p.wantErr(channel.Send(p.t, json.RawMessage("6")), syscall.EPIPE)
	})
}

func TestClosingTheChildsEndInterruptsItsNext(t *testing.T) {
	asParent(t, func(p parentTask) {
		child, channel := fork[int, int](p, role("hang up"))
		_, err := channel.Next(p.t)
		p.wantErr(err, io.EOF)
		p.Must(child.Wait(p.t))
	})
}

func TestChannelReachesNoGrandchild(t *testing.T) {
	asParent(t, func(p parentTask) {
		var out bytes.Buffer
		cmd := role("delegate")
		cmd.Stdout = &out
		child, _ := fork[int, int](p, cmd)
		p.Must(child.Wait(p.t))
		p.wantSame(out.Bytes(), []byte("0 true\nfalse <nil> true"))
	})
}

func TestStaleVariableIsNoParent(t *testing.T) {
	asParent(t, func(p parentTask) {
		cmd := role("search")
		cmd.Env = append(cmd.Env, "ROTA_PARENT_CHANNEL=3,4")
		stdout, _, err := reactor.Output(p.t, cmd, 100)
		p.Must(err)
		p.wantSame(stdout, []byte("0 true\n"))
	})
}

func TestChildStopsAtAnOversizeMessage(t *testing.T) {
	line := strings.Repeat("1", messageLimit+1) + "\n"
	asParent(t, func(p parentTask) {
		// Fork would not send it, so the channel is wired by hand: to stdin and stdout.
		cmd := role("square")
		cmd.Env, cmd.Stdin = append(cmd.Env, "ROTA_PARENT_CHANNEL=0,1"), strings.NewReader(line)
		_, stderr, err := reactor.Output(p.t, cmd, 1000)
		if p.wantExit(err).ExitCode() != 1 || !bytes.Contains(stderr, []byte(reactor.ErrMessageTooLarge.Error())) {
			p.Fatalf("the child failed with %q", stderr)
		}
	})
}
