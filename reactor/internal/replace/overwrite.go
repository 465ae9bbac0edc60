package replace

import (
	"cmp"
	"io"
	"os"
)

// overwrite copies content into target. What makes the file longer goes first, so that a full disk
// fails the copy while the old bytes are intact.
func overwrite(target string, content *os.File) (err error) {
	to, err := os.OpenFile(target, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, to.Close()) }()
	oldSize, oldErr := size(to)
	newSize, newErr := size(content)
	if err := cmp.Or(oldErr, newErr); err != nil {
		return err
	}
	shared := min(oldSize, newSize)
	if err := copyRange(to, content, shared, newSize); err != nil {
		_ = to.Truncate(oldSize) // the first failure says more
		return err
	}
	if err := copyRange(to, content, 0, shared); err != nil {
		return err
	}
	if newSize < oldSize {
		if err := to.Truncate(newSize); err != nil {
			return err
		}
	}
	return to.Sync()
}

func size(f *os.File) (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func copyRange(to, from *os.File, start, end int64) error {
	_, err := io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start))
	return err
}
