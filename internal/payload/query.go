package payload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The values of query_type.
const (
	nearest  = "ANN"
	hybrid   = "HYBRID"
	fullText = "FULL_TEXT"
)

// shapeQuery makes an index query of a whole body, a text, a vector, or a row that holds them.
func (b *builder) shapeQuery(value gjson.Result, fields object) error {
	values, beside := []gjson.Result{value}, object(nil)
	switch {
	case len(b.queryColumns) == 0 && (fields.has("query_text") || fields.has("query_vector")) && !b.lacksHalf(fields):
		return b.finishQuery(value, fields)
	case isBlank(value):
		b.empty++
		return nil
	case value.IsArray() && value.Get("0").Type != gjson.Number:
		return b.shapeEach(value)
	case value.IsObject():
		var err error
		if values, beside, err = b.pickValues(fields); err != nil || len(values) == 0 {
			return err
		}
	}
	var query object
	for _, v := range values {
		switch {
		case v.IsArray():
			b.wrapped("vectors are sent as query_vector")
			query = append(query, member{"query_vector", v.Raw})
		case v.IsObject():
			return errors.New("a query is a text or a list of numbers, not an object")
		default:
			b.wrapped("texts are sent as query_text")
			query = append(query, member{"query_text", jsonString(v.String())})
		}
	}
	if query = append(query, beside...); query.checkNames() != nil {
		return errOneOfEach
	}
	return b.finishQuery(value, query)
}

// lacksHalf reports a query that needs both text and vector, and has one of them under another name.
func (b *builder) lacksHalf(query object) bool {
	if b.index.Embedder != "" || query.has("query_text") && query.has("query_vector") {
		return false
	}
	if query.has("query_text") {
		return findFirst(query.names(), vectorNames[1:]...) >= 0
	}
	return b.needsText(query) && findFirst(query.names(), textNames[1:]...) >= 0
}

// needsText reports whether a row's query, with the flags, is one that a vector alone cannot make.
func (b *builder) needsText(row object) bool {
	kind := strings.ToUpper(row.get("query_type").Str)
	return cmp.Or(b.QueryType, kind) == hybrid || b.QueryType == "" && kind == fullText ||
		len(b.Rerank) > 0 || reranks(row)
}

// reranks knows both of the API's ways to ask for it.
func reranks(query object) bool {
	return query.has("reranker") || !isBlank(query.get("columns_to_rerank"))
}

// finishQuery applies the flags, which win over the file, and checks the query against the index.
func (b *builder) finishQuery(original gjson.Result, query object) error {
	query = slices.DeleteFunc(query, func(m member) bool {
		return m.raw == "null" && (m.name == "query_text" || m.name == "query_vector")
	})
	for _, name := range queryLists {
		if list := query.get(name); list.Type == gjson.String { // as a spreadsheet's cell has it
			query.set(name, jsonStrings(splitNames(list.Str)))
		}
	}
	switch {
	case len(b.ResultColumns) > 0:
		query.set("columns", jsonStrings(b.ResultColumns))
	case !query.has("columns") && b.index.PrimaryKey == "":
		return errors.New("a query must name the columns to return; give --result-columns")
	case !query.has("columns"):
		b.wrapped("queries ask for the primary key alone; name the columns that your callers fetch with --result-columns")
		query.set("columns", jsonStrings([]string{b.index.PrimaryKey}))
	}
	if b.NumResults > 0 {
		query.setInt("num_results", b.NumResults)
	}
	if b.QueryType != "" && (!b.typeFromIndex || !query.has("query_type")) {
		query.set("query_type", jsonString(b.QueryType))
	}
	if len(b.Rerank) > 0 {
		query.remove("columns_to_rerank")
		query.set("reranker", `{"model":"databricks_reranker","parameters":{"columns_to_rerank":`+jsonStrings(b.Rerank)+"}}")
	}
	// A failed rerank shows only among the debugging fields of a successful reply.
	if reranks(query) && query.get("debug_level").Int() < 1 {
		query.setInt("debug_level", 1)
	}
	if err := cmp.Or(b.setFilters(&query), wholeField(&query, "num_results", maxResults)); err != nil {
		return err
	}
	if err := b.checkQuery(query); err != nil {
		return err
	}
	return b.emitEdited(original, query, work{embeds: needsEmbedding(query), reranks: reranks(query)})
}

// setFilters writes filters as the REST API takes them: in a string, under a key that says which kind.
func (b *builder) setFilters(query *object) error {
	filters := b.Filters
	for _, key := range []string{"filters", "filters_json", "filter_string"} {
		own := query.get(key).String()
		if b.Filters == "" && filters != "" && own != "" && own != filters {
			return errors.New("the query has more than one of filters, filters_json and filter_string; join them")
		}
		filters = cmp.Or(filters, own)
	}
	if filters == "" {
		return nil
	}
	key, other := "filter_string", "filters_json"
	if strings.HasPrefix(strings.TrimSpace(filters), "{") {
		key, other = other, key
	}
	query.remove("filters")
	query.remove(other)
	if query.get(key).Str != filters {
		query.set(key, jsonString(filters))
	}
	return nil
}

// wholeField checks a count, if it is there, and mends the 10.0 and "10" of exported files.
func wholeField(body *object, name string, most int) error {
	if !body.has(name) {
		body.remove(name)
		return nil
	}
	value := body.get(name)
	n := value.Float()
	if value.IsBool() || n != float64(int(n)) || n < 1 || n > float64(most) {
		return fmt.Errorf("%s is %s; give a whole number from 1 to %d", name, excerpt(value.Raw, 40), most)
	}
	body.setInt(name, int(n))
	return nil
}

func (b *builder) checkQuery(query object) error {
	text, vector := query.get("query_text"), query.get("query_vector")
	kind := strings.ToUpper(query.get("query_type").Str)
	switch {
	case text.Exists() && (text.Type != gjson.String || isBlank(text)):
		return errors.New("query_text is empty or is not text")
	case !text.Exists() && (kind == hybrid || kind == fullText || reranks(query)):
		return errors.New("hybrid, full-text and reranked queries need text; give texts, or both with --query-column TEXT,VECTOR")
	case !vector.Exists() && kind != fullText && b.index.Embedder == "":
		return errors.New("the index has self-managed embeddings, so it cannot embed text; give vectors, or use --query-type full-text")
	case !vector.Exists():
		return nil
	}
	size, numbers := 0, vector.IsArray()
	vector.ForEach(func(_, x gjson.Result) bool {
		size, numbers = size+1, numbers && x.Type == gjson.Number
		return numbers
	})
	if !numbers || size == 0 {
		return errors.New("query_vector must be a list of numbers, with none missing")
	}
	if b.index.Dimension > 0 && size != b.index.Dimension {
		return fmt.Errorf("the vector has %s, but the index has %d; embed the queries with the index's model", counted(size, "dimension"), b.index.Dimension)
	}
	return nil
}

func needsEmbedding(query object) bool {
	return query.has("query_text") && !query.has("query_vector") && !strings.EqualFold(query.get("query_type").Str, fullText)
}

// textQueries returns up to n different queries that the index must embed, in sending order.
func (s *Set) textQueries(n int) []object {
	var queries []object
	seen := map[int32]bool{}
	for _, i := range s.Order {
		if len(queries) >= n || len(seen) == len(s.Bodies) {
			break
		}
		if !seen[i] {
			seen[i] = true
			if query := members(gjson.ParseBytes(s.Bodies[i])); needsEmbedding(query) {
				queries = append(queries, query)
			}
		}
	}
	return queries
}

// Texts returns the texts of up to n queries that the index must embed.
func (s *Set) Texts(n int) []string {
	var texts []string
	for _, query := range s.textQueries(n) {
		texts = append(texts, query.get("query_text").Str)
	}
	return texts
}

// WithVectors returns the queries behind Texts with those texts' vectors, so that nothing is
// left to embed. Hybrid and reranked queries keep their text too.
func (s *Set) WithVectors(vectors [][]float64) (*Set, error) {
	queries := s.textQueries(len(vectors))
	if len(queries) == 0 || len(queries) != len(vectors) {
		return nil, fmt.Errorf("got %s for %s", counted(len(vectors), "vector"), counted(len(queries), "query text"))
	}
	var out store
	var order []int32
	for i, query := range queries {
		if !reranks(query) && !strings.EqualFold(query.get("query_type").Str, hybrid) {
			query.remove("query_text")
		}
		query.set("query_vector", string(appendVector(nil, vectors[i])))
		out.add(query.appendTo(nil), work{reranks: reranks(query)})
		order = append(order, int32(i))
	}
	set := out.describe(order)
	set.Info.Digest, set.Info.Synthetic = s.Info.Digest, s.Info.Synthetic
	return set, nil
}

// appendVector writes single precision, which is all that an index stores.
func appendVector(dst []byte, vector []float64) []byte {
	return appendArray(dst, len(vector), func(dst []byte, i int) []byte { return appendFloat(dst, vector[i], 32) })
}

// WithDebug returns a copy of an index query that asks for the server's timings.
func WithDebug(body []byte) []byte {
	query := members(gjson.ParseBytes(body))
	query.setInt("debug_level", max(1, int(query.get("debug_level").Int())))
	return query.appendTo(nil)
}
