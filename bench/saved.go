package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/rota/rota/internal/base/textfile"
)

// ReadResult reads the JSON of a [Result]. It refuses other JSON, and a format version that it does not know.
// The text may be UTF-8, or UTF-16 with a byte order mark, as PowerShell saves it.
func ReadResult(r io.Reader) (Result, error) {
	var text json.RawMessage
	decoder := json.NewDecoder(textfile.NewReader(r))
	switch err := decoder.Decode(&text); {
	case errors.Is(err, io.EOF):
		return Result{}, notAResult(errors.New("it is empty"))
	case err != nil:
		return Result{}, notAResult(err)
	case decoder.More():
		return Result{}, notAResult(errors.New("more follows its JSON"))
	}
	// The version comes first, as another one may give a field another type.
	var marks struct {
		Version *int             `json:"format_version"`
		Rate    *json.RawMessage `json:"requests_per_second"`
	}
	switch err := json.Unmarshal(text, &marks); {
	case err != nil || marks.Version == nil:
		return Result{}, notAResult(errors.New("it has no format_version number"))
	case *marks.Version != FormatVersion:
		return Result{}, fmt.Errorf("the result has format version %d, and this Rota reads only version %d", *marks.Version, FormatVersion)
	case marks.Rate == nil:
		return Result{}, notAResult(errors.New("it has no requests_per_second"))
	}
	var result Result
	if err := json.Unmarshal(text, &result); err != nil {
		return Result{}, notAResult(err)
	}
	return result, nil
}

func notAResult(why error) error { return fmt.Errorf("not a saved benchmark result: %w", why) }
