package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
)

func TestFrontPageFitsAPhoneAndLeadsToTheDashboard(t *testing.T) {
	b, p := browser.Start(t), startDemo(t, "--admin", anyPort)
	p.address("admin")
	page := b.Open(t, p.url("/"))
	page.AwaitText("h1", "Rota demo")
	for _, width := range []int{1280, 780, 600, 320, 390} {
		page.Resize(width, 844)
		page.Await(`String(document.documentElement.scrollWidth - document.documentElement.clientWidth)`, "0")
	}
	page.SaveScreenshot()
	page.CheckClean(p.url("/"))
	page.Await(`document.querySelector("#dashboard").href`, "http://"+p.address("admin")+"/")
}

func TestEveryWorkerProcessLinksToTheDashboard(t *testing.T) {
	p := startDemo(t, "--admin", anyPort, "--mode", "process", "--workers", "1", "--control", "off")
	defer p.ExitCode()
	defer p.Signal(syscall.SIGTERM) // a kill would leave orphans
	linked := func() bool { return strings.Contains(p.get("/").body, `href="http://`+p.address("admin")+`/"`) }
	r := &rig.Rig{T: t}
	r.Eventually("the first worker has the link", linked)
	p.Signal(syscall.SIGHUP)
	p.AwaitLog("a worker exited")
	r.Eventually("its successor has the link", linked)
}

func TestFrontPageHasNoLinkToADashboardThatIsOff(t *testing.T) {
	if page := startDemo(t).get("/").body; strings.Contains(page, "dashboard") {
		t.Error(page)
	}
}
