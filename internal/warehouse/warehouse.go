// Package warehouse reads traffic, replays and payloads from Unity Catalog tables, through a SQL warehouse. The
// warehouse does the counting and the sampling. Every statement is one SELECT, in which names are quoted and values are
// bound, and a result is used whole or not at all.
package warehouse

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/databricks/databricks-sdk-go/apierr"
	"github.com/databricks/databricks-sdk-go/service/sql"

	"github.com/loadtest/loadtest/pkg/auth"
)

// Scopes are what to ask for when a secret may not have all-apis.
var Scopes = [][]string{{"sql"}}

const (
	// inlineBytes stays well under the 25 MiB at which an inline result fails, as sizes are only estimated.
	inlineBytes = 16 << 20
	// linkedBytes is above the largest result that is asked for: 10 million rows of a replay, with their bodies.
	linkedBytes = 4 << 30
	// partingTime bounds a call that goes on after Ctrl-C.
	partingTime = 10 * time.Second
)

// Client runs statements on one warehouse.
type Client struct {
	ID        string
	Workspace *auth.Workspace
	// Storage fetches large results from cloud storage. It must add no credentials.
	Storage http.RoundTripper
	Secrets *auth.Secrets
	// Wait bounds the time that one statement may take, which includes starting the warehouse.
	Wait time.Duration
	Logf func(format string, args ...any)

	// running is held for as long as the warehouse may be working on a statement.
	running sync.Mutex
}

// Settle returns once a statement whose context has ended is canceled. Call it before leaving a read behind.
func (c *Client) Settle() {
	c.running.Lock()
	defer c.running.Unlock()
}

func (c *Client) api() *sql.StatementExecutionAPI {
	return sql.NewStatementExecution(c.Workspace.Client)
}

// statement is a SELECT, and the values of its parameters.
type statement struct {
	text       string
	parameters []sql.StatementParameterListItem
	// mostRows, if set, is the number of rows beyond which the result is refused.
	mostRows int64
}

// query gives visit each row of the result, in which a null is "", and returns the columns.
func (c *Client) query(ctx context.Context, s statement, visit func(row []string) error) ([]sql.ColumnInfo, error) {
	request := sql.ExecuteStatementRequest{
		WarehouseId: c.ID, Statement: s.text, Parameters: s.parameters, RowLimit: s.mostRows,
		Format: sql.FormatJsonArray, Disposition: sql.DispositionInline, ByteLimit: inlineBytes,
		WaitTimeout: "0s", // so that its id is known at once, and it can be canceled
	}
	// Inline comes first, since a firewall may keep this machine from the workspace's storage.
	done, err := c.execute(ctx, request)
	if err == nil && done.Manifest.Truncated && (s.mostRows == 0 || done.Manifest.TotalRowCount < s.mostRows) {
		request.Disposition, request.ByteLimit = sql.DispositionExternalLinks, linkedBytes
		done, err = c.execute(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	if done.Manifest.Truncated {
		return nil, fmt.Errorf("the result is too large, and was cut off after %d rows; %s",
			done.Manifest.TotalRowCount, nameAView)
	}
	return done.Manifest.Schema.Columns, c.readChunks(ctx, done, visit)
}

const nameAView = "name a view that selects less of the table"

// execute waits for a statement to succeed, and cancels one that it gives up on.
func (c *Client) execute(ctx context.Context, request sql.ExecuteStatementRequest) (*sql.StatementResponse, error) {
	c.running.Lock()
	defer c.running.Unlock()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// If this call were cut short, the statement might run with nobody knowing its id.
	lasting, release := context.WithCancel(context.WithoutCancel(ctx))
	defer release()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(partingTime, release) })()
	latest, err := c.api().ExecuteStatement(lasting, request)
	if err != nil {
		return nil, c.refused(err)
	}
	id := latest.StatementId
	if latest, err = c.await(ctx, latest); err != nil {
		parting, stop := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
		defer stop()
		if c.api().CancelExecution(parting, sql.CancelExecutionRequest{StatementId: id}) != nil {
			c.Logf("The statement could not be canceled; stop it in the query history of warehouse %s.", c.ID)
		}
		return nil, err
	}
	return latest, c.outcome(latest)
}

func (c *Client) await(ctx context.Context, latest *sql.StatementResponse) (_ *sql.StatementResponse, err error) {
	const patience = 5 * time.Second
	id, start, told := latest.StatementId, time.Now(), false
	for stateOf(latest) == sql.StatementStatePending || stateOf(latest) == sql.StatementStateRunning {
		waited := time.Since(start)
		if waited > c.Wait {
			return nil, fmt.Errorf("warehouse %s gave no result in %v; start it first, or raise --wait", c.ID, c.Wait)
		}
		if waited > patience && !told {
			told = true
			c.Logf("Waiting up to %v for warehouse %s, which may be starting.", c.Wait, c.ID)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(min(max(waited/5, 20*time.Millisecond), patience)):
		}
		if latest, err = c.api().GetStatement(ctx, sql.GetStatementRequest{StatementId: id}); err != nil {
			return nil, c.refused(err)
		}
	}
	return latest, nil
}

func stateOf(r *sql.StatementResponse) sql.StatementState {
	if r.Status == nil {
		return ""
	}
	return r.Status.State
}

const grants = "the caller needs CAN USE on the warehouse, USE CATALOG, USE SCHEMA, and SELECT on the table"

// outcome is nil for a statement that has ended with a result.
func (c *Client) outcome(r *sql.StatementResponse) error {
	switch state := stateOf(r); {
	case state == sql.StatementStateFailed:
		said := "it gave no reason"
		if r.Status.Error != nil {
			said = c.Secrets.Show(r.Status.Error.Message, nil)
		}
		return fmt.Errorf("the statement failed: %s\nCheck the table's name; %s", said, grants)
	case state == sql.StatementStateCanceled || state == sql.StatementStateClosed:
		return errors.New("the statement was canceled or closed in the workspace; try again")
	case state != sql.StatementStateSucceeded || r.Manifest == nil || r.Manifest.Schema == nil:
		return fmt.Errorf("%s did not answer as a warehouse does; check that it is a workspace's URL",
			c.Workspace.Host())
	}
	return nil
}

// refused adds the next step to a failed call.
func (c *Client) refused(err error) error {
	err = c.Secrets.ScrubError(err)
	if _, answered := errors.AsType[*apierr.APIError](err); answered {
		return fmt.Errorf("warehouse %s: %w\nCheck its id, which is under Connection details on its page; %s", c.ID,
			err, grants)
	}
	return err
}
