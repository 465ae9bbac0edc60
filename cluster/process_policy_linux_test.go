package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/testing/rig"
)

// A busy machine can make any worker look stalled for a moment, so these tests wait for an undisturbed round.

func TestWorkerProcessesAreDealtToInTurn(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		s := startService(r, scenario{Workers: 3})
		var got []int
		r.Eventually("three rounds are in turn", func() bool {
			got = append(got, s.call().finish().ID)
			return slices.Equal(got[max(len(got)-9, 0):], []int{0, 1, 2, 0, 1, 2, 0, 1, 2})
		})
	})
}

func TestWorkerProcessWithTheFewestConnectionsIsDealtTo(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		s := startService(r, scenario{Workers: 2, Policy: LeastConnections})
		var held [2][]caller
		for len(held[0]) < 6 {
			c := s.call()
			id := c.answer().ID
			held[id] = append(held[id], c)
		}
		r.Eventually("the emptier one gets five in a row", func() bool {
			for _, c := range held[1] {
				c.Close()
			}
			before := len(held[0])
			s.awaitConnections(before, 0)
			for range 5 {
				c := s.call()
				id := c.answer().ID
				held[id] = append(held[id], c)
			}
			return len(held[0]) == before
		})
	})
}

func TestSourceKeepsItsWorkerProcessThroughReloadsAndScaling(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		s := startService(r, scenario{Workers: 3, Policy: SourceHash})
		expectPlaces := func(workers int) {
			for i := range byte(12) {
				source := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2+i)}
				streak, want := 0, placeOf(balance.AddrPort(source).Addr(), workers)
				r.Eventually(fmt.Sprint(source, " stays with ", want), func() bool {
					who, err := inquire(&net.Dialer{LocalAddr: source}, s.addr)
					r.Must(err)
					if streak++; who.ID != want {
						streak = 0
					}
					return streak == 4
				})
			}
		}
		expectPlaces(3)
		r.Must(s.reload())
		expectPlaces(3)
		r.Must(s.scale(2))
		expectPlaces(2)
	})
}

func TestNobodyFailsThroughReloadsAndScaling(t *testing.T) {
	for _, policy := range []Policy{RoundRobin, Kernel} {
		t.Run(string(policy), func(t *testing.T) {
			onBothDrivers(t, func(r *rig.Rig) {
				s := startService(r, scenario{Workers: 2, Policy: policy})
				failures := s.underTraffic(func() {
					for _, size := range []int{3, 1, 2} {
						r.Must(s.reload())
						r.Must(s.scale(size))
						for id, w := range s.settled(size) {
							expectValue(r, "the process", s.identify(id).PID, w.PID)
						}
					}
				})
				r.Must(errors.Join(failures...))
			})
		})
	}
}

func TestKillingAWorkerCostsOnlyItsOwnConnections(t *testing.T) {
	for _, policy := range []Policy{RoundRobin, Kernel} {
		t.Run(string(policy), func(t *testing.T) {
			onBothDrivers(t, func(r *rig.Rig) {
				s := startService(r, scenario{Workers: 2, Policy: policy})
				bystander, _ := s.reach(1)
				victim := s.workers()[0].PID
				failures := s.underTraffic(func() {
					s.setFault(waitBeforeStart).kill(victim)
					for _, c := range s.calls(20) { // its socket's share too
						expectValue(r, "the worker", c.finish().ID, 1)
					}
					s.setFault("").identify(0)
				})
				if err := errors.Join(failures...); len(failures) > trafficClients || errors.Is(err, syscall.ECONNREFUSED) {
					r.Error(err)
				}
				bystander.send("who").finish()
			})
		})
	}
}

func TestLentListenersStayNonBlocking(t *testing.T) {
	onBothDrivers(t, func(r *rig.Rig) {
		s := startService(r, scenario{Workers: 2, Policy: Kernel})
		r.Must(s.reload())
		for id := range s.settled(2) {
			flags := listenerFlags(r, s.identify(id).PID, s.addr)
			if len(flags) != 1 || flags[0]&syscall.O_NONBLOCK == 0 {
				r.Errorf("the flags of worker %d's listeners are %o", id, flags)
			}
		}
	})
}

// listenerFlags returns the file status flags of each descriptor by which a process listens on addr.
func listenerFlags(r *rig.Rig, pid int, addr net.Addr) (flags []int64) {
	table, err := os.ReadFile("/proc/net/tcp")
	r.Must(err)
	listening := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0+ 0A(?: +\S+){5} +(\d+)`, addr.(*net.TCPAddr).Port))
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, path := range paths {
		target, _ := os.Readlink(path) // a connection may have closed
		if slices.ContainsFunc(listening.FindAllSubmatch(table, -1), func(row [][]byte) bool { return target == fmt.Sprintf("socket:[%s]", row[1]) }) {
			info, err := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%s", pid, filepath.Base(path)))
			r.Must(err)
			value, err := strconv.ParseInt(string(regexp.MustCompile(`flags:\s+(\d+)`).FindSubmatch(info)[1]), 8, 64)
			r.Must(err)
			flags = append(flags, value)
		}
	}
	return flags
}

func TestSecondInstanceCannotJoinAKernelPolicyPort(t *testing.T) {
	t.Parallel()
	first := startService(alone(t), scenario{Workers: 2, Policy: Kernel})
	for _, mode := range []string{"process", "worker"} {
		second := newService(alone(t), scenario{Workers: 2, Policy: Kernel, Address: first.addr.String()})
		second.command.Env = append(second.command.Env, modeVariable+"="+mode)
		second.launch().AwaitLog("the program failed: .*address already in use")
		second.expectExit(1)
	}
	first.call().finish()
}
