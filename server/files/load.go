package files

// This file reads what the cache holds. Its functions block, so they run on the pool for files.

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rota/rota/internal/loop/buffer"
)

const (
	// largestHeld is the largest file whose bytes are cached.
	largestHeld = 256 << 10
	// largestHashed is the largest file whose ETag comes from its bytes. Size and time would not do
	// for a site's assets, since reproducible builds give every release the same time.
	largestHashed = 8 << 20
	// sniffed is as much as [http.DetectContentType] reads.
	sniffed = 512
)

// asset is a file and its precompressed siblings. It never changes.
type asset struct {
	contentType string
	plain       *version
	encoded     [len(codings)]*version // nil where there is no sibling
	varies      bool                   // there is one
}

// version is one file on the disk at one time. It never changes.
type version struct {
	name               string
	stamp              stamp
	modified           time.Time
	etag, lastModified string // the second is empty if the time is unknown
	sniffedType        string
	held               bool // data is all of the file
	data               []byte
}

// stamp differs once a file has changed.
type stamp struct {
	size, modified, changed int64
	inode                   uint64
}

func stampOf(info fs.FileInfo) stamp {
	inode, changed := inodeOf(info)
	return stamp{info.Size(), info.ModTime().UnixNano(), changed, inode}
}

// loadAsset holds the bytes of files up to the size most. It reuses what is unchanged of earlier, which may be nil.
func loadAsset(root root, name string, most int64, earlier *asset) (*asset, error) {
	if earlier == nil {
		earlier = new(asset)
	}
	plain, err := loadVersion(root, name, most, earlier.plain)
	if err != nil {
		return nil, err
	}
	a := &asset{contentType: typeOf(plain), plain: plain}
	for i, coding := range codings {
		sibling, err := loadVersion(root, name+coding.suffix, most, earlier.encoded[i])
		// An older one was left behind by an edit. Some compressors copy only the time's whole seconds.
		if err == nil && sibling.modified.Unix() >= plain.modified.Unix() {
			a.encoded[i], a.varies = sibling, true
		}
	}
	return a, nil
}

func loadVersion(root root, name string, most int64, earlier *version) (*version, error) {
	file, info, err := root.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size() > most {
		if earlier != nil && !earlier.held && earlier.stamp == stampOf(info) {
			return earlier, nil
		}
		return describe(name, file, info)
	}
	// A small file is read whatever its stamp says, as a clock can be too coarse to show a change.
	read := buffer.Get(int(info.Size()))
	defer read.Put()
	data := read.B[:info.Size()]
	n, err := readUpTo(file, data)
	if err != nil {
		return nil, err
	}
	data = data[:n]
	if earlier != nil && earlier.held && earlier.stamp == stampOf(info) && bytes.Equal(earlier.data, data) {
		return earlier, nil
	}
	v, err := describe(name, bytes.NewReader(data), info)
	if err != nil {
		return nil, err
	}
	v.held, v.data = true, bytes.Clone(data)
	return v, nil
}

// describe returns a version without its bytes, of which it may read any number.
func describe(name string, content io.Reader, info fs.FileInfo) (*version, error) {
	v := &version{name: name, stamp: stampOf(info), modified: info.ModTime()}
	if !v.modified.IsZero() && !v.modified.Equal(time.Unix(0, 0)) {
		v.lastModified = v.modified.UTC().Format(http.TimeFormat)
	}
	start := make([]byte, sniffed)
	n, err := readUpTo(content, start)
	if err != nil {
		return nil, err
	}
	v.sniffedType = http.DetectContentType(start[:n])
	if info.Size() > largestHashed && v.lastModified != "" {
		v.etag = fmt.Sprintf(`"%x-%x"`, v.stamp.modified, v.stamp.size)
		return v, nil
	}
	hash := xxhash.New()
	_, _ = hash.Write(start[:n]) // it cannot fail
	if _, err := buffer.Copy(hash, io.LimitReader(content, info.Size()-int64(n))); err != nil {
		return nil, err
	}
	v.etag = fmt.Sprintf(`"%016x"`, hash.Sum64())
	return v, nil
}

// readUpTo is [io.ReadFull], but a file may end early. That function could not tell this from a damaged archive's error.
func readUpTo(from io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = from.Read(p[n:])
		n += more
	}
	if errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}

// webTypes are those that package mime knows only on some systems.
var webTypes = map[string]string{
	".map": "application/json", ".webmanifest": "application/manifest+json", ".md": "text/markdown; charset=utf-8",
	".woff": "font/woff", ".woff2": "font/woff2", ".ttf": "font/ttf", ".otf": "font/otf",
}

func typeOf(v *version) string {
	extension := strings.ToLower(path.Ext(v.name))
	if known := webTypes[extension]; known != "" {
		return known
	}
	if known := mime.TypeByExtension(extension); known != "" {
		return known
	}
	// Only its name makes a file a page. Otherwise an upload could run scripts as the site.
	if strings.HasPrefix(v.sniffedType, "text/html") || strings.HasPrefix(v.sniffedType, "text/xml") {
		return "text/plain; charset=utf-8"
	}
	return v.sniffedType
}
