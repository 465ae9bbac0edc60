package procs

import (
	"math"
	"testing"
	"testing/fstest"
)

func cgroupFiles(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(files[""])}}
	for name, text := range files {
		if name != "" {
			root["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	return root
}

func TestQuotaIsTheLeastOfTheGroupAndItsParents(t *testing.T) {
	none := math.Inf(1)
	for name, c := range map[string]struct {
		files map[string]string
		want  float64
	}{
		"no cgroup":            {nil, none},
		"version 2":            {map[string]string{"": "0::/\n", "cpu.max": "150000 100000"}, 1.5},
		"version 2, no limit":  {map[string]string{"": "0::/a\n", "a/cpu.max": "max 100000"}, none},
		"a parent's":           {map[string]string{"": "0::/a/b\n", "a/b/cpu.max": "400000 100000", "a/cpu.max": "50000 100000"}, 0.5},
		"version 1, in Docker": {map[string]string{"": "3:cpuset:/x\n2:cpu,cpuacct:/docker/1f\n", "cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 2},
		"version 1, no limit":  {map[string]string{"": "1:cpu:/\n0::/\n", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, none},
	} {
		if got := readQuota(cgroupFiles(c.files)); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestComputersLeaveSomeOfAnyQuota(t *testing.T) {
	for quota := 0.05; quota < 20; quota += 0.05 {
		n, duty := computersWithin(quota, 64)
		if used := float64(n) * duty; used > quota-min(quota/5, 0.45) || used < quota/2.5 {
			t.Errorf("with a quota of %.2f, %d compute for %.2f of the time", quota, n, duty)
		}
	}
	if n, _ := computersWithin(16, 2); n != 2 {
		t.Errorf("%d compute where GOMAXPROCS is 2", n)
	}
}

func FuzzQuota(f *testing.F) {
	f.Add("0::/../a\n1:cpu:", "1 0")
	f.Fuzz(func(t *testing.T, groups, limit string) {
		if quota := readQuota(cgroupFiles(map[string]string{"": groups, "cpu.max": limit})); !(quota > 0) {
			t.Errorf("got %v", quota)
		}
	})
}
