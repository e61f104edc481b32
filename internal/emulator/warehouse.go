package emulator

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	statementsAPI = "/api/2.0/sql/statements"
	sqlScope      = "sql"
	largestInline = 25 << 20
	storageHeader = "X-Storage-Key"
)

// WarehouseConfig describes a SQL warehouse.
type WarehouseConfig struct {
	ID string
	// Execute stands for the SQL engine, as the emulator runs nothing that it is sent. A cancel ends its context.
	Execute func(context.Context, Statement) (Rows, error)
	// ChunkRows is the most rows in a chunk; default 10,000.
	ChunkRows int
	// RowBytes is added to the size of each row, so that a small result can meet the limits of a large one.
	RowBytes int64
	// ExpiredLinks is the number of downloads that are refused before any succeeds.
	ExpiredLinks int
}

// Statement is a request to run SQL.
type Statement struct {
	WarehouseID string `json:"warehouse_id"`
	Text        string `json:"statement"`
	Parameters  []struct {
		Name  string `json:"name"`
		Type  string `json:"type"`
		Value string `json:"value"`
	} `json:"parameters"`
	Disposition string `json:"disposition"`
	Format      string `json:"format"`
	WaitTimeout string `json:"wait_timeout"`
	RowLimit    int    `json:"row_limit"`
	ByteLimit   int64  `json:"byte_limit"`
}

// Rows is the result of a statement. A nil cell is null.
type Rows struct {
	Columns []Column    `json:"columns"`
	Cells   [][]*string `json:"cells"`
}

// Column is a column of a result.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type_text"`
}

// Warehouse is the Statement Execution API of a Server, and the storage that large results come from.
// It takes only statements that do not wait, and answers only in JSON_ARRAY.
type Warehouse struct {
	WarehouseConfig
	// Signature is in every external link, and StorageKey in the header that must go with it.
	Signature, StorageKey string

	server     *Server // whose lock guards the rest
	statements []*statement
}

type statement struct {
	Statement
	id, state, failure string
	cancel             context.CancelFunc
	columns            []Column
	chunks             [][][]*string
	truncated          bool
}

// ServeWarehouse adds a warehouse. End or cancel its statements before Close, which waits for them.
func (s *Server) ServeWarehouse(config WarehouseConfig) *Warehouse {
	w := &Warehouse{WarehouseConfig: config, Signature: rand.Text(), StorageKey: rand.Text(), server: s}
	s.api.Handle("POST "+statementsAPI, s.manage(sqlScope, w.submit))
	for pattern, handle := range map[string]func(call, *statement) *reply{
		"GET " + statementsAPI + "/{id}":                       w.get,
		"GET " + statementsAPI + "/{id}/result/chunks/{chunk}": w.getChunk,
		"POST " + statementsAPI + "/{id}/cancel":               cancelStatement,
	} {
		s.api.Handle(pattern, s.manage(sqlScope, func(c call) *reply {
			if st := w.find(c.Request); st != nil {
				return handle(c, st)
			}
			return notFound("Statement", c.PathValue("id"))
		}))
	}
	s.api.HandleFunc("GET /storage/{id}/{chunk}",
		func(out http.ResponseWriter, r *http.Request) { w.download(r).write(out) })
	return w
}

// Statements returns all that were submitted, and the state of each.
func (w *Warehouse) Statements() (all []Statement, states []string) {
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	for _, st := range w.statements {
		all, states = append(all, st.Statement), append(states, st.state)
	}
	return all, states
}

func (w *Warehouse) find(r *http.Request) *statement {
	if i := slices.IndexFunc(w.statements, func(st *statement) bool { return st.id == r.PathValue("id") }); i >= 0 {
		return w.statements[i]
	}
	return nil
}

func (w *Warehouse) submit(c call) *reply {
	st := &statement{id: strings.ToLower(rand.Text()), state: "PENDING"}
	switch err := json.Unmarshal(c.body, &st.Statement); {
	case err != nil || st.Text == "" || st.WaitTimeout != "0s" || cmp.Or(st.Format, "JSON_ARRAY") != "JSON_ARRAY":
		return badRequest("Give a statement, a wait_timeout of 0s and the format JSON_ARRAY.")
	case st.WarehouseID != w.ID:
		return notFound("Warehouse", st.WarehouseID)
	}
	ctx, cancel := context.WithCancel(context.Background())
	st.cancel, w.statements = cancel, append(w.statements, st)
	w.server.running.Go(func() {
		defer cancel()
		rows, err := w.Execute(ctx, st.Statement)
		w.server.mu.Lock()
		defer w.server.mu.Unlock()
		if st.state != "CANCELED" {
			w.finish(st, rows, err)
		}
	})
	return w.get(c, st)
}

func (w *Warehouse) finish(st *statement, rows Rows, err error) {
	var size int64
	for i, row := range rows.Cells {
		size += int64(len(encode(row))) + w.RowBytes
		if st.RowLimit > 0 && i == st.RowLimit || st.ByteLimit > 0 && size > st.ByteLimit {
			rows.Cells, st.truncated = rows.Cells[:i], true
			break
		}
		if size > largestInline && st.Disposition != "EXTERNAL_LINKS" {
			err = fmt.Errorf("the inline limit of %d bytes is exceeded", largestInline)
		}
	}
	if err != nil {
		st.state, st.failure = "FAILED", err.Error()
		return
	}
	st.state, st.columns = "SUCCEEDED", rows.Columns
	st.chunks = slices.Collect(slices.Chunk(rows.Cells, cmp.Or(w.ChunkRows, 10_000)))
}

func (w *Warehouse) get(_ call, st *statement) *reply {
	status := object{"state": st.state}
	answer := object{"statement_id": st.id, "status": status}
	switch st.state {
	case "PENDING":
		st.state = "RUNNING"
	case "FAILED":
		status["error"] = object{"error_code": "BAD_REQUEST", "message": st.failure}
	case "SUCCEEDED":
		rows := 0
		for _, chunk := range st.chunks {
			rows += len(chunk)
		}
		answer["manifest"] = object{
			"format": "JSON_ARRAY", "schema": object{"column_count": len(st.columns), "columns": st.columns},
			"total_chunk_count": len(st.chunks), "total_row_count": rows, "truncated": st.truncated,
		}
		if answer["result"] = (object{}); rows > 0 {
			answer["result"] = w.chunk(st, 0)
		}
	}
	return success(answer)
}

func (w *Warehouse) chunk(st *statement, index int) object {
	chunk := object{"chunk_index": index, "row_count": len(st.chunks[index])}
	if index+1 < len(st.chunks) {
		chunk["next_chunk_index"] = index + 1
	}
	if st.Disposition != "EXTERNAL_LINKS" {
		chunk["data_array"] = st.chunks[index]
		return chunk
	}
	chunk["external_link"] = fmt.Sprintf("%s/storage/%s/%d?signature=%s", w.server.Host, st.id, index, w.Signature)
	chunk["http_headers"] = object{storageHeader: w.StorageKey}
	return object{"external_links": []object{chunk}}
}

func (st *statement) chunkIndex(r *http.Request) (int, bool) {
	index, err := strconv.Atoi(r.PathValue("chunk"))
	return index, st != nil && err == nil && index >= 0 && index < len(st.chunks)
}

func (w *Warehouse) getChunk(c call, st *statement) *reply {
	if index, ok := st.chunkIndex(c.Request); ok {
		return success(w.chunk(st, index))
	}
	return notFound("Chunk", c.PathValue("chunk"))
}

func cancelStatement(_ call, st *statement) *reply {
	if st.state == "PENDING" || st.state == "RUNNING" {
		st.state = "CANCELED"
		st.cancel()
	}
	return success(object{})
}

// download refuses a second means of authentication, and quotes a bad link, as cloud storage does.
func (w *Warehouse) download(r *http.Request) *reply {
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	st := w.find(r)
	index, found := st.chunkIndex(r)
	switch w.ExpiredLinks--; {
	case r.Header.Get("Authorization") != "":
		return badRequest("Only one auth mechanism is allowed.")
	case !found || w.ExpiredLinks >= 0 || r.FormValue("signature") != w.Signature ||
		r.Header.Get(storageHeader) != w.StorageKey:
		return apiError(http.StatusForbidden, "AccessDenied", "The link %s is not valid, or has expired.", r.URL)
	}
	return success(st.chunks[index])
}
