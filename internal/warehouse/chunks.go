package warehouse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/databricks/databricks-sdk-go/service/sql"

	"github.com/loadtest/loadtest/pkg/auth"
)

const (
	// largestChunk is ten times the size at which a warehouse starts another.
	largestChunk = 256 << 20
	chunkTime    = 10 * time.Minute
	chunkTries   = 3
)

var errIncomplete = errors.New("the warehouse's result does not have the rows and columns that it states; try again")

func (c *Client) readChunks(ctx context.Context, done *sql.StatementResponse, visit func(row []string) error) error {
	var seen int64
	for index := range done.Manifest.TotalChunkCount {
		rows, err := c.readChunk(ctx, done, index)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if seen++; len(row) != len(done.Manifest.Schema.Columns) {
				return errIncomplete
			}
			if err := visit(row); err != nil {
				return err
			}
		}
	}
	if seen != done.Manifest.TotalRowCount {
		return errIncomplete
	}
	return nil
}

// readChunk asks for a new link at each try, as links soon expire.
func (c *Client) readChunk(ctx context.Context, done *sql.StatementResponse, index int) (rows [][]string, err error) {
	for try := range chunkTries {
		chunk := done.Result
		if index > 0 || try > 0 || chunk == nil {
			request := sql.GetStatementResultChunkNRequest{StatementId: done.StatementId, ChunkIndex: index}
			if chunk, err = c.api().GetStatementResultChunkN(ctx, request); err != nil {
				return nil, c.refused(err)
			}
		}
		if len(chunk.ExternalLinks) == 0 {
			return chunk.DataArray, nil
		}
		// Any further links are those of later chunks.
		if chunk.ExternalLinks[0].ChunkIndex != index {
			return nil, errIncomplete
		}
		if rows, err = c.download(ctx, chunk.ExternalLinks[0]); err == nil {
			return rows, nil
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	return nil, fmt.Errorf("a large result comes from the workspace's cloud storage, and %w; allow this machine to "+
		"reach that storage, or %s", err, nameAView)
}

// download sends no token, and follows no redirect. The link and its headers are credentials, so no error quotes them.
func (c *Client) download(ctx context.Context, link sql.ExternalLink) (rows [][]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, chunkTime)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link.ExternalLink, nil)
	if err != nil {
		return nil, errors.New("its link is not a URL")
	}
	if err := auth.RequireTLS(request.URL); err != nil {
		return nil, err
	}
	for name, value := range link.HttpHeaders {
		request.Header.Set(name, value)
	}
	host := request.URL.Host
	response, err := c.Storage.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be reached (%w)", host, c.Secrets.QuoteError(err, fmt.Append(nil, link)))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", host, response.StatusCode)
	}
	if json.NewDecoder(io.LimitReader(response.Body, largestChunk)).Decode(&rows) != nil {
		return nil, fmt.Errorf("what %s sent is cut short, or is not rows", host)
	}
	return rows, nil
}
