//go:build unix

package reactor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	roleFlag     = "-role"
	messageLimit = 4 << 20
)

// role returns a command that runs this binary as one of the roles.
func role(name string, args ...string) *exec.Cmd {
	self, _ := os.Executable() // or the start fails
	cmd := exec.Command(self, append([]string{roleFlag, name}, args...)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

func init() {
	if len(os.Args) < 3 || os.Args[1] != roleFlag {
		return
	}
	// Tasks cannot run here, where the goroutine is locked to its thread.
	result := make(chan error)
	go func() { result <- roles[os.Args[2]](os.Args[3:]) }()
	if err := <-result; err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

var roles = map[string]func(args []string) error{
	"cat": func([]string) error {
		_, err := io.Copy(os.Stdout, os.Stdin)
		return err
	},
	"args": func(args []string) error {
		_, err := fmt.Printf("%q", args)
		return err
	},
	// write's arguments are how much goes to stdout and, before that, to stderr, and the status.
	"write": func(args []string) error {
		os.Stderr.Write(numbered(number(args[1])))
		os.Stdout.Write(numbered(number(args[0])))
		os.Exit(number(args[2]))
		return nil
	},
	"save": saveRole,
	"crash": func([]string) error {
		fmt.Print("a fragment")
		return errors.Join(syscall.Kill(os.Getpid(), syscall.SIGKILL), idle())
	},
	"mute": func([]string) error {
		os.Stdout.Close()
		return idle()
	},
	"flood": func([]string) (err error) {
		for block := numbered(4096); err == nil; {
			_, err = os.Stdout.Write(block)
		}
		return err
	},
	"idle": func([]string) error { return idle() },
	"deaf": func([]string) error {
		os.Stdin.Close()
		return idle()
	},
	"family": func([]string) error {
		return errors.Join(startGrandchild(role("idle"), nil), idle())
	},
	"desert": func([]string) error { return startGrandchild(role("idle"), nil) },
	// The daemon lasts until the test closes the pipe that is descriptor 3.
	"daemonize": func([]string) error {
		daemon := role("cat")
		daemon.Stdin = os.NewFile(3, "leash")
		fmt.Print("started")
		return startGrandchild(daemon, &syscall.SysProcAttr{Setsid: true})
	},
	"spawner": func([]string) error {
		return onLoop(func(t *scheduler.Task) error {
			cmd := role("idle")
			cmd.Stdout = os.Stdout
			_, _, err := reactor.Output(t, cmd, 0)
			return err
		})
	},
	"forker": func([]string) error {
		return onLoop(func(t *scheduler.Task) error {
			cmd := role("orphan")
			cmd.SysProcAttr = new(syscall.SysProcAttr)
			// Only Linux has the field, and only its tests use this role.
			reflect.ValueOf(cmd.SysProcAttr).Elem().FieldByName("Pdeathsig").SetInt(int64(syscall.SIGUSR1))
			child, _, err := reactor.Fork[int, int](t, cmd)
			if err != nil {
				return err
			}
			return child.Wait(t)
		})
	},
	"orphan": withParent(func(parent *reactor.ParentChannel[int, int]) error {
		signal.Ignore(syscall.SIGUSR1)
		fmt.Print("ready")
		_, err := parent.Next()
		fmt.Print(err)
		return nil
	}),
	"square": withParent(func(parent *reactor.ParentChannel[int, int]) error {
		return answer(parent, func(n int) int { return n * n })
	}),
	"mirror": withParent(func(parent *reactor.ParentChannel[string, string]) error {
		return answer(parent, func(text string) string { return text })
	}),
	"report": withParent(func(parent *reactor.ParentChannel[int, string]) error {
		for range 2 {
			n, err := parent.Next()
			if err := parent.Send(fmt.Sprint(n, err != nil)); err != nil {
				return err
			}
		}
		return parent.Send(fmt.Sprint(parent.Send(strings.Repeat("x", messageLimit))))
	}),
	"hang up": withParent(func(parent *reactor.ParentChannel[int, int]) error {
		time.AfterFunc(brief, func() { parent.Close() })
		if _, err := parent.Next(); !errors.Is(err, os.ErrClosed) {
			return fmt.Errorf("Next returned %w", err)
		}
		return nil
	}),
	// garble bypasses Parent, which would send none of this.
	"garble": func([]string) error {
		fmt.Fprintf(os.NewFile(4, "channel"), "{\n7\n%s\n", strings.Repeat("1", messageLimit+1))
		return nil
	},
	"delegate": func([]string) error {
		grandchild := role("search")
		grandchild.Stdout = os.Stdout
		if err := grandchild.Run(); err != nil {
			return err
		}
		_, first := reactor.Parent[int, int]()
		_, second := reactor.Parent[int, int]()
		fmt.Print(strings.Contains(strings.Join(grandchild.Env, " "), "ROTA_PARENT"), first, errors.Is(second, reactor.ErrNoParent))
		return nil
	},
	"search": func([]string) error {
		pipes := 0
		for _, fd := range []int{3, 4} {
			var stat syscall.Stat_t
			if syscall.Fstat(fd, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFIFO {
				pipes++
			}
		}
		_, err := reactor.Parent[int, int]()
		fmt.Println(pipes, errors.Is(err, reactor.ErrNoParent))
		return nil
	},
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// numbered returns n bytes in which a loss or a swap shows.
func numbered(n int) (p []byte) {
	for len(p) < n {
		p = append(strconv.AppendInt(p, int64(len(p)), 10), ' ')
	}
	return p[:n]
}

// idle outlasts every wait of a test, but not for ever.
func idle() error {
	fmt.Print("ready")
	time.Sleep(2 * rig.Patience)
	return errors.New("nobody ended this process")
}

// startGrandchild lets cmd keep this process's stderr open.
func startGrandchild(cmd *exec.Cmd, attr *syscall.SysProcAttr) error {
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, attr
	return cmd.Start()
}

func onLoop(fn func(*scheduler.Task) error) (result error) {
	loop, err := reactor.New(reactor.Config{})
	if err != nil {
		return err
	}
	scheduler.Go(context.Background(), loop.Loop, func(t *scheduler.Task) (struct{}, error) {
		result = fn(t)
		return struct{}{}, nil
	})
	err = loop.Run(context.Background())
	return errors.Join(err, result)
}

func withParent[In, Out any](fn func(*reactor.ParentChannel[In, Out]) error) func([]string) error {
	return func([]string) error {
		parent, err := reactor.Parent[In, Out]()
		if err != nil {
			return err
		}
		return fn(parent)
	}
}

func answer[T any](parent *reactor.ParentChannel[T, T], reply func(T) T) error {
	for {
		message, err := parent.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = parent.Send(reply(message))
		}
		if err != nil {
			return err
		}
	}
}
