package metrics

import (
	"testing"
	"time"
)

func TestPastStallsAreBoundedAndBriefOnesPushOutNoHang(t *testing.T) {
	var totals Totals
	end := func(pid int, stalls ...Stall) {
		for i := range stalls {
			stalls[i].Began = time.Unix(int64(pid), 0)
		}
		totals.KeepStalls(Process{PID: pid, Workers: []Worker{{ID: 3, RecentStalls: stalls}}})
	}
	end(1, Stall{Cause: Blocked, Ongoing: true, Stack: "hang"})
	for pid := 2; pid <= 1000; pid++ {
		end(pid, Stall{Cause: Starved}, Stall{Cause: Computing})
	}
	all := totals.PastStalls
	if len(all) != 1+2*keptOfEachKind || all[len(all)-1].PID != 1000 {
		t.Fatalf("got %+v", all)
	}
	if hang := all[0]; hang.Stack != "hang" || !hang.Unfinished || hang.Ongoing || hang.Worker != 3 {
		t.Errorf("the oldest is %+v", hang)
	}
}
