package attack

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

var unzippers = sync.Pool{New: func() any { return new(gzip.Reader) }}

// inflate gives the text of a gzipped body. All of it is read, since an error can stand at its end.
func (c *call) inflate(unzip *gzip.Reader) (io.Reader, error) {
	switch err := unzip.Reset(&c.wire); {
	case errors.Is(err, io.EOF) && c.wire.bytes == 0:
		return &c.wire, nil
	case err != nil:
		return nil, fmt.Errorf("reading a gzipped reply: %w", err)
	}
	return &meter{Reader: unzip}, nil
}
