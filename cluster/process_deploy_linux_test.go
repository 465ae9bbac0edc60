package cluster

// These tests are of what a worker starts with, of what a reload applies, and of what hosts do to a running service.

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
)

// surroundings is what a process of the scenario found as it started, and what it has now.
type surroundings struct {
	Version, Folder, Name string // the first is the text of a file in the folder
	Umask                 int
	Setting               string
	Child                 string // its environment, and its descriptors
}

var atStart surroundings

func lookAround() surroundings {
	version, _ := os.ReadFile("version") // most scenarios have none
	folder, _ := os.Getwd()
	name, _ := os.ReadFile("/proc/self/comm")
	umask := syscall.Umask(0)
	syscall.Umask(umask)
	return surroundings{Version: string(version), Folder: folder, Name: strings.TrimSpace(string(name)), Umask: umask}
}

// meddle fills an unset variable from a file, as dotenv packages do, among other things.
func meddle() error {
	syscall.Umask(0o77)
	os.Args[0], os.Args = "renamed", append(os.Args, "-no-such-flag")
	if os.Getenv("SETTING") == "" {
		os.Setenv("SETTING", atStart.Version)
	}
	return os.Chdir("data")
}

func describeSurroundings() []byte {
	now := atStart
	child, _ := exec.Command("/bin/sh", "-c", "env; ls -l /proc/self/fd").Output() // the test misses what it expects
	now.Setting, now.Child = os.Getenv("SETTING"), string(child)
	text, _ := json.Marshal(now)
	return text
}

func (s *service) surroundings() (found surroundings) {
	s.r.Helper()
	c := caller{s.r.Dial(s.addr), s.r}.send("surroundings")
	defer c.Close()
	s.r.Must(json.NewDecoder(c).Decode(&found))
	return found
}

func addPrimaryChannel[M any](c *Cluster) error {
	_, err := NewChannel(c, ChannelConfig[M, int]{Name: "count", OnPrimary: func(*scheduler.Task, M) (int, error) { return 0, nil }})
	return err
}

func (s scenario) addChannel(c *Cluster) error {
	switch s.Channel {
	case "int":
		return addPrimaryChannel[int](c)
	case "string":
		return addPrimaryChannel[string](c)
	default:
		return nil
	}
}

// install puts the test binary at name. It is not a hard link if copied, since that shares its capabilities.
func (s *service) install(name string, copied bool) {
	s.r.Helper()
	if !copied && os.Link(rig.Self(s.r), s.path(name)) == nil {
		return
	}
	self, err := os.ReadFile(rig.Self(s.r))
	s.r.Must(err)
	s.write(name, self)
}

// release makes a folder for version, and points the link "current" at it.
func (s *service) release(version string) {
	s.r.Helper()
	folder := "releases/" + version
	s.r.Must(os.MkdirAll(s.path(folder+"/data"), 0o755))
	s.write(folder+"/version", []byte(version))
	if version == "v1" {
		s.install(folder+"/app", false)
	} else {
		s.write(folder+"/app", fmt.Appendf(nil, "#!/bin/sh\nRELEASE=%s exec %q\n", version, rig.Self(s.r)))
	}
	s.r.Must(errors.Join(os.Symlink(folder, s.path("link")), os.Rename(s.path("link"), s.path("current"))))
}

func (s *service) replaceWorker() { s.kill(s.identify(0).PID) }

func TestReloadFollowsTheLinkToTheWorkingFolder(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]struct{ program, pwd string }{
		"from a shell":       {"./app", "current"},
		"by its whole path":  {"current/app", ""},
		"with no PWD":        {"./app", ""},
		"PWD has lost links": {"current/app", "releases/v1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newService(alone(t), scenario{Workers: 1, Meddle: true})
			s.release("v1")
			if start.program != "./app" {
				start.program = s.path(start.program)
			}
			if start.pwd != "" {
				start.pwd = s.path(start.pwd)
			}
			s.command.Path, s.command.Args[0], s.command.Dir = start.program, start.program, s.path("current")
			s.command.Env = append(s.command.Env, "PWD="+start.pwd)
			expect := func(release, version string) {
				t.Helper()
				found := s.surroundings()
				expectEqual(t, []string{s.identify(0).Release, found.Version, found.Setting, found.Name}, release, version, version, "app")
			}
			s.start()
			expect("", "v1")
			s.release("v2")
			s.replaceWorker()
			expect("", "v1")
			s.r.Must(s.reload())
			expect("v2", "v2")

			s.r.Must(os.Rename(s.path("releases/v2"), s.path("releases/moved")))
			expectMention(t, s.reload(), "no such file")
			s.replaceWorker()
			expect("v2", "v2")
		})
	}
}

func TestWorkersAndTheirChildrenHaveTheServicesOwnSurroundings(t *testing.T) {
	t.Parallel()
	for _, procs := range []string{"", "6"} {
		t.Run("GOMAXPROCS="+procs, func(t *testing.T) {
			t.Parallel()
			s := newService(alone(t), scenario{Workers: 2, Meddle: true})
			s.release("v1")
			s.command = exec.Command("/bin/sh", "-c", `umask 027; [ "$GOMAXPROCS" ] || unset GOMAXPROCS; exec ./app`)
			s.command.Dir = s.path("releases/v1")
			s.command.Env = []string{programVariable + "=scenario", modeVariable + "=process", controlsock.Variable + "=" + s.path("control"), "GOMAXPROCS=" + procs}
			s.start()
			s.write("releases/v1/version", []byte("edited"))
			s.r.Must(s.reload())
			s.r.Must(os.Remove(s.path("releases/v1/app")))
			for _, w := range s.settled(2) {
				s.kill(w.PID)
			}
			found := s.surroundings()
			expectEqual(t, []string{found.Setting, found.Name, found.Folder}, "edited", "app", s.path("releases/v1"))
			expectValue(t, "the umask", found.Umask, 0o27)
			for _, leak := range []string{"ROTA_WORKER", "ROTA_SHARED", "socket:", "memfd:", "(deleted)"} {
				expectValue(t, "a child has "+leak, strings.Contains(found.Child, leak), false)
			}
			expectValue(t, "a child has GOMAXPROCS", strings.Contains(found.Child, "GOMAXPROCS="+procs), procs != "")
			if procs != "" {
				expectValue(t, "the worker's share", s.identify(0).Procs, 3)
			}
		})
	}
}

func TestWorkerKeepsTheStandardErrorThatMainGaveIt(t *testing.T) {
	t.Parallel()
	s := newService(alone(t), scenario{Workers: 1}).setFault(redirectStderr).start()
	worker := s.identify(0)
	s.r.Must(s.Cmd.Process.Signal(syscall.SIGTERM))
	s.expectExit(0)
	said, err := os.ReadFile(s.path("stderr"))
	s.r.Must(err)
	expectValue(t, "the file has its last words", strings.Contains(string(said), fmt.Sprintf("OnStop in %d.", worker.PID)), true)
}

func TestServiceOutlivesTheFolderThatItWasStartedIn(t *testing.T) {
	t.Parallel()
	s := newService(alone(t), scenario{Workers: 1})
	s.command.Dir = s.path("scratch")
	s.r.Must(os.Mkdir(s.command.Dir, 0o700))
	s.start().r.Must(os.Remove(s.command.Dir))
	s.replaceWorker()
	s.identify(0)
	s.r.Must(s.reload())
}

func TestWorkerOfAReplacedBinaryWithCapabilitiesIsReplaced(t *testing.T) {
	t.Parallel()
	const nobody = 65534
	s := newService(alone(t), scenario{Workers: 1})
	s.install("app", true)
	s.r.Must(os.Chmod(s.path("app"), 0o755))
	if errors.Join(os.Chown(s.scenario.Dir, nobody, nobody), exec.Command("setcap", "cap_net_bind_service=ep", s.path("app")).Run()) != nil {
		t.Skip("this needs root, and setcap")
	}
	s.command.Path, s.command.Args[0], s.command.Dir = s.path("app"), s.path("app"), s.scenario.Dir
	s.command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	s.start().write("app", []byte("no program"))
	s.replaceWorker()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.identify(0).PID))
	s.r.Must(err)
	expectMention(t, errors.New(string(status)), "Name:\tapp\n", "CapEff:\t0000000000000400")
}

func (s *service) edit(changes string) *service {
	s.write(editsFile, []byte("{"+changes+"}"))
	return s
}

func TestReloadThatCannotApplyTheWholeReleaseFailsAndSaysWhy(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1})
	old := s.identify(0).PID
	for changes, reason := range map[string]string{
		`"Channel": "int"`:           `adds the OnPrimary of channel "count"`,
		`"Policy": "source-hash"`:    `changes Policy from "round-robin" to "source-hash"`,
		`"DrainDelay": 1000`:         "changes DrainDelay",
		`"HangTimeout": 99000000000`: "changes HangTimeout",
		`"QueueTimeout": 1000`:       "changes QueueTimeout",
	} {
		expectMention(t, s.edit(changes).reload(), reason, "restart the service")
		expectEqual(t, []int{s.settled(1)[0].Generation, s.identify(0).PID}, 1, old)
	}
	s.replaceWorker() // which is no reload, though it reads the same file
	s.identify(0)
	s.r.Must(s.edit(`"Policy": "RoundRobin", "QueueTimeout": 10000000000`).reload()) // the same, in other words
}

func TestReloadKeepsOrDropsAPrimarysChannelButDoesNotChangeItsMessages(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, Channel: "int"})
	s.r.Must(s.reload())
	expectMention(t, s.edit(`"Channel": "string"`).reload(), "from integer -> integer to string -> integer")
	s.r.Must(s.edit(`"Channel": ""`).reload())
}

func TestReloadAppliesANewNumberOfWorkers(t *testing.T) {
	t.Parallel()
	s := newService(alone(t), scenario{Workers: 1})
	s.command.Env = append(s.command.Env, "GOMAXPROCS=6")
	s.start()
	expect := func(size, procs int) {
		t.Helper()
		for id := range s.settled(size) {
			who := s.identify(id)
			expectEqual(t, []int{who.Size, who.Procs}, size, procs)
		}
	}
	s.r.Must(s.edit(`"Workers": 3`).reload())
	expect(3, 2)
	expectMention(t, s.edit(`"Workers": 1`).setFault(failOnStart).reload(), "boom")
	expect(3, 2)
	s.r.Must(s.edit(`"Workers": 2`).setFault("").reload())
	expect(2, 3)
	s.r.Must(s.scale(1))
	s.r.Must(s.reload()) // the same setting leaves the operator's number
	expect(1, 6)
	s.r.Must(s.edit(`"Workers": 0`).reload())
	expect(6, 1)
	expectMention(t, s.edit(`"WorkersFromProcs": true`).reload(), "Workers", "restart the service")
	expect(6, 1)
}

func TestWorkersThatIsDerivedFromTheProcessChangesNothing(t *testing.T) {
	t.Parallel()
	s := newService(alone(t), scenario{WorkersFromProcs: true})
	s.command.Env = append(s.command.Env, "GOMAXPROCS=3")
	s.r.Must(s.start().reload())
	s.settled(3)
	s.r.Must(s.scale(1))
	s.r.Must(s.reload())
	s.settled(1)
}

func TestReloadAppliesNewLimits(t *testing.T) {
	t.Parallel()
	s := startService(alone(t), scenario{Workers: 1, StartTimeout: time.Hour})
	expectMention(t, s.edit(`"StartTimeout": 1000000`).setFault(waitInOnStart).reload(), "not ready within 1ms")
	s.r.Must(s.edit(`"MaxMemory": 1, "MaxRestarts": 1`).setFault("").reload())
	s.AwaitLog(string(EventOverMemory))
	s.AwaitLog("it was replaced 1 times within")
}

func TestHangUpInWorkerModeLosesNothing(t *testing.T) {
	t.Parallel()
	// Under nohup the service would inherit an ignored SIGHUP. A caught one is not inherited.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	s := newService(alone(t), scenario{Workers: 1})
	s.command.Env = append(s.command.Env, modeVariable+"=worker")
	c, _ := s.start().reach(0)
	s.Signal(syscall.SIGHUP)
	s.AwaitLog("SIGHUP reloads only in process mode")
	s.Signal(syscall.SIGHUP)
	c.send("who").finish()
	s.call().finish()
}

func TestMaxMemoryInWorkerModeIsSaidToHaveNoEffect(t *testing.T) {
	t.Parallel()
	s := newService(alone(t), scenario{Workers: 1})
	s.command.Env = append(s.command.Env, modeVariable+"=worker", "ROTA_MAX_MEMORY=512MiB")
	s.start().AwaitLog("MaxMemory works only in process mode")
}

func TestSocketsComeBackAfterTheirFolderIsCleaned(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		for _, mode := range []string{"process", "worker"} {
			s := newService(r, scenario{Workers: 2})
			folder := s.path("run/app")
			socket := filepath.Join(folder, "socket")
			r.Must(errors.Join(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o751)))
			s.scenario.Address = "unix:" + socket
			s.command.Env = append(s.command.Env, modeVariable+"="+mode)
			held, _ := s.start().reach(0)
			for round := range 2 {
				made, err := os.Stat(socket)
				r.Must(errors.Join(err, os.RemoveAll(s.path("run")), os.Remove(s.path("control"))))
				s.AwaitLogs("was restored", 2*round+2)
				s.call().finish()
				s.settled(2)
				for path, want := range map[string]fs.FileMode{folder: 0o751, socket: made.Mode().Perm(), s.path("control"): 0o600} {
					info, err := os.Stat(path)
					r.Must(err)
					expectValue(r, path, info.Mode().Perm(), want)
				}
			}
			held.send("who").finish()
			if mode == "process" {
				r.Must(s.reload())
				s.call().finish()
			}
			s.Signal(syscall.SIGTERM)
			s.expectExit(0)
			_, err := net.Dial("unix", socket)
			expectIs(r, err, fs.ErrNotExist)
		}
	})
}

func TestDefaultControlSocketIsFoundAfterTheRuntimeFolderIsCleaned(t *testing.T) {
	s := newService(alone(t), scenario{Workers: 1})
	t.Setenv("XDG_RUNTIME_DIR", s.path("session"))
	t.Setenv("TMPDIR", s.scenario.Dir)
	s.r.Must(os.Mkdir(s.path("session"), 0o700))
	s.command.Env = append(s.command.Env, controlsock.Variable+"=")
	s.start().r.Must(os.RemoveAll(s.path("session")))
	s.AwaitLog("was restored")
	path, err := controlsock.Find(s.pid())
	s.r.Must(err)
	_, err = controlsock.Ask[Status](t.Context(), path, controlsock.Request{Command: controlsock.Reload})
	s.r.Must(err)
}
