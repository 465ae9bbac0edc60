package primary

// This file finds the paths by which the service was started. They keep their
// symbolic links, since a deployment may point one at each new release.

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/rota/rota/internal/base/startup"
)

// These are taken before main can replace them.
var (
	arguments                   = slices.Clone(os.Args)
	stdout, stderr              = os.Stdout, os.Stderr
	programPath, errProgramPath = findProgram()
)

// serviceOrigin reads folders, so it waits until a primary needs it.
var serviceOrigin = sync.OnceValue(func() origin { return findOrigin(programPath, startup.NamedFolder, startup.Folder) })

// origin is the absolute paths of the program and of its working folder.
type origin struct {
	program, folder string
	// unsure holds the links that all led to the folder, if nothing tells through which the service was started.
	unsure []link
}

// link is a symbolic link, and the path without links that it led to at the start.
type link struct{ path, target string }

// findProgram returns a path that is absolute, or else relative to the folder of the start.
func findProgram() (string, error) {
	running, err := os.Executable()
	if err != nil || len(arguments) == 0 {
		return running, err
	}
	named, lookErr := exec.LookPath(arguments[0])
	if info, statErr := os.Stat(running); cmp.Or(lookErr, statErr) != nil || !isFile(named, info) {
		return running, nil //nolint:nilerr // a program can be started under any name
	}
	return named, nil
}

func isFile(path string, file os.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, file)
}

// findOrigin is given the working folder as PWD names it, if it does, and as the kernel does, which forgets the links.
func findOrigin(program, named, actual string) origin {
	o := origin{program: program, folder: cmp.Or(named, actual)}
	if o.folder == actual {
		links := linksInPath(program, actual)
		// A program that was named without links, in its own folder, is meant to stay there.
		if len(links) == 0 && named == "" && !within(program, actual) {
			links = linksNearby(actual)
		}
		if len(links) == 1 {
			o.folder = links[0].path + strings.TrimPrefix(actual, links[0].target)
		} else {
			o.unsure = links
		}
	}
	if !filepath.IsAbs(program) {
		o.program = o.folder + "/" + program // Join would resolve ".." ahead of the links
	}
	return o
}

// check refuses to guess which link stands for the release.
func (o origin) check() error {
	for _, l := range o.unsure {
		if now, err := filepath.EvalSymlinks(l.path); err == nil && now != l.target {
			return fmt.Errorf("%s has moved, and is one of several links to %s: restart the service with PWD naming its folder", l.path, l.target)
		}
	}
	return nil
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

// linkTo reports whether path leads, through a link, to folder or to one above it.
func linkTo(path, folder string) (link, bool) {
	target, err := filepath.EvalSymlinks(path)
	return link{path, target}, err == nil && target != path && within(folder, target)
}

// linksInPath returns the link to folder that the program's path goes through, if there is one.
func linksInPath(program, folder string) []link {
	const mostHops = 40 // as in Linux
	for hop := 0; hop < mostHops && filepath.IsAbs(program); hop++ {
		for dir := filepath.Dir(program); dir != "/"; dir = filepath.Dir(dir) {
			if l, ok := linkTo(dir, folder); ok {
				return []link{l}
			}
		}
		next, err := os.Readlink(program) // as from /usr/local/bin
		if err != nil {
			break
		}
		if !filepath.IsAbs(next) {
			next = filepath.Join(filepath.Dir(program), next)
		}
		program = next
	}
	return nil
}

// linksNearby returns the links to folder that are in the folders above it, or just the one that is named "current".
func linksNearby(folder string) (links []link) {
	for dir := folder; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		entries, _ := os.ReadDir(dir) // one that cannot be read has none to offer
		for _, entry := range entries {
			if entry.Type() != fs.ModeSymlink {
				continue
			}
			l, ok := linkTo(filepath.Join(dir, entry.Name()), folder)
			if !ok || within(dir, l.target) || !l.trusted() {
				continue
			}
			if entry.Name() == "current" {
				return []link{l}
			}
			links = append(links, l)
		}
	}
	return links
}

// trusted keeps another user's link, as in /tmp, from choosing the next binary.
func (l link) trusted() bool {
	var own, target syscall.Stat_t
	if syscall.Lstat(l.path, &own) != nil || syscall.Stat(l.target, &target) != nil {
		return false
	}
	return own.Uid == 0 || own.Uid == target.Uid || int(own.Uid) == os.Geteuid()
}
